// The terms of a sum that a tensor core might compute, and what that changes in its rounding.
#pragma once

#include <array>
#include <optional>

#include "search/check/statements.h"
#include "search/check/summation.h"

namespace tilewright {

/// A product, with the types that its factors had before they were widened.
struct SummedProduct {
  Expr expr;
  std::array<DType, 2> types{f32, f32};
  /// The least normal value of each type.
  std::array<double, 2> least_normal{};

  /// The magnitude that the product would have if neither factor were subnormal.
  double aligned_at(const Enclosure& a, const Enclosure& b) const {
    return std::max(a.magnitude(), least_normal[0]) * std::max(b.magnitude(), least_normal[1]);
  }
};

/// The value that a load reads, if an elementwise `let` defines it.
std::optional<Expr> inlined(const Statements& statements, const Access& load);

/// A sum's term. If that only reads an elementwise `let`, which a schedule may inline, its value.
Expr inlined_term(const Statements& statements, const Block& sum);

/// The product that a term is, but for any guard or select around it.
std::optional<SummedProduct> summed_product(const Statements& statements, const Expr& term);

Accumulators accumulators_for(const Allowances& allow, const SummedProduct& product);

/// Zero for a type whose subnormals no sum will notice.
double least_normal_of(DType type);

}  // namespace tilewright
