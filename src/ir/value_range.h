#pragma once

#include <optional>

#include "ir/expr.h"

namespace tilewright {

/// All the values of an integer type, or of bool. Those of i64 are cut to what a double holds.
Interval range_of(DType type);

/// An interval that holds the value, if that is known to be whole: an integer, or a float that is
/// made of integers with no rounding.
std::optional<Interval> whole_range(const Expr& value);

/// The value without the steps that its ranges show to change nothing: a conversion by way of an
/// integer type that holds it, and a mask that keeps all its bits.
Expr without_idle_steps(const Expr& value);

/// Whether each number of the interval is a value of the type.
bool holds_exactly(DType type, Interval range);

}  // namespace tilewright
