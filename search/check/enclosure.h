// Interval arithmetic under the rules of docs/language.md, "Numbers". The result of an operation
// encloses whatever a right kernel may make of any operands from the operands' enclosures.
//
// A conversion is monotonic, so it is applied to both ends and adds nothing: most values are known
// to the bit again once they are rounded to a narrow type.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "ir/scalar.h"

namespace tilewright {

/// The values from `low` to `high`, both included. Both are NaN for a value that must be NaN.
struct Enclosure {
  double low = 0;
  double high = 0;

  static Enclosure of(double value) { return {value, value}; }
  /// Nothing is known: the value may even be NaN.
  static Enclosure anything() {
    return {-std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
  }

  bool is_point() const { return low == high; }
  bool is_zero() const { return low == 0 && high == 0; }
  bool is_nan() const { return std::isnan(low); }
  bool is_anything() const { return low < high && std::isinf(low) && std::isinf(high); }
  double magnitude() const { return std::max(std::abs(low), std::abs(high)); }
  /// Whether it is finite, and so narrow that a value which is off by 5% lies outside.
  bool is_sharp() const;
  /// -0 counts as 0.
  bool contains(double value) const;
  Enclosure widened(double by) const { return {low - by, high + by}; }
};

/// Such as "212", or "0.24999 to 0.25001".
std::string to_string(const Enclosure& enclosure);

/// The least enclosure of both.
Enclosure hull(const Enclosure& a, const Enclosure& b);
/// Moves both ends outward, to values of f32.
Enclosure outward(const Enclosure& exact);

/// Any operation but a cast or a select, on operands of that type. A unary one ignores `b`.
Enclosure enclose(Op op, DType operand, const Enclosure& a, const Enclosure& b);
Enclosure enclose_cast(DType type, const Enclosure& value);
/// An f32 factor as it is, or rounded to the nearest TF32 with a tie going either way.
Enclosure enclose_tf32(const Enclosure& factor);

}  // namespace tilewright
