// The value side of the language: which type each operation is done in (docs/language.md).
#pragma once

#include <map>
#include <string_view>

#include "frontend/domain.h"

namespace tilewright {

/// What a right-hand side can name.
struct Names {
  const Program& program;
  const std::map<std::string_view, BufferId>& tensors;
  const Domain& domain;
};

/// An expression in the narrowest type that its meaning allows. Throws syntax::SourceError.
Expr translate_value(const syntax::Node& node, const Names& names);

/// A value in the type that arithmetic on it is done in: f32 or i32.
Expr widened(const Expr& value, const syntax::Word& operation);

/// As Expr::cast, but a constant stays a constant.
Expr converted(DType type, const Expr& value);

}  // namespace tilewright
