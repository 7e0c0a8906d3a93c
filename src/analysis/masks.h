// Masks on indices, and what they leave of a value:
//
//   select(j <= i, S[i, j], -inf)   =>   S[i, j] where j < i + 1 else -inf
#pragma once

#include <optional>

#include "ir/expr.h"

namespace tilewright {

/// The index that an integer is, if it only adds and scales indices, and cannot wrap.
std::optional<Index> as_index(const Expr& value);

/// The guard that a condition is, if it only compares indices.
std::optional<Guard> as_guard(const Expr& condition);

/// A select between a value and a constant, as a guard around that value. What the condition asks
/// of the data stays a select inside. Nothing for any other value, or if no index takes part.
std::optional<Where> as_mask(const Expr& value);

/// Whether a zero or an infinity decides an operation alone, whatever NaN it meets there.
enum class Absorption : std::uint8_t { kExact, kLenient };

/// Computes the operations on constants, and drops those that change nothing.
Expr folded(const Expr& value, Absorption absorption = Absorption::kExact);

bool is_constant(const Expr& value, double number);

}  // namespace tilewright
