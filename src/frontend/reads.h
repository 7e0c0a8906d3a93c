// Reading an element of a tensor: its indices, which may come from data, and its bounds.
#pragma once

#include "frontend/values.h"

namespace tilewright {

/// An element, and the conditions for it to exist that could not be proved.
struct Read {
  Expr value;
  Guard bounds;
};

/// Unless it `is_padded`, the element must be known to exist. Throws syntax::SourceError.
Read translate_read(const syntax::Node& node, const Names& names, bool is_padded);

}  // namespace tilewright
