#include "search/check/enclosure.h"

#include <array>
#include <bit>
#include <numbers>

#include "ir/arithmetic.h"

namespace tilewright {
namespace {

using FloatLimits = std::numeric_limits<float>;
using IntLimits = std::numeric_limits<std::int32_t>;

constexpr double kSharpWidth = 0x1p-5;
constexpr double kFunctionError = 1e-5;
constexpr Enclosure kEitherTruth{0, 1};
constexpr Enclosure kAnyInteger{IntLimits::min(), IntLimits::max()};

Enclosure not_a_number() { return Enclosure::of(FloatLimits::quiet_NaN()); }

double float_below(double value) {
  const auto nearest = static_cast<float>(value);
  // Without a branch, which would go either way at random. Above `value`, a zero is negative.
  const auto bits = std::bit_cast<std::int32_t>(nearest);
  return std::bit_cast<float>(bits - (static_cast<int>(nearest > value) * ((bits >> 31) | 1)));
}

Enclosure truth(bool must, bool may) { return {must ? 1.0 : 0.0, may ? 1.0 : 0.0}; }

bool holds_zero(const Enclosure& value) { return value.low <= 0 && value.high >= 0; }

/// For an operation that is monotonic in each operand.
template <typename Operation>
Enclosure from_corners(const Enclosure& a, const Enclosure& b, Operation operation) {
  if (a.is_point() && b.is_point()) return Enclosure::of(operation(a.low, b.low));
  const std::array corners{operation(a.low, b.low), operation(a.low, b.high),
                           operation(a.high, b.low), operation(a.high, b.high)};
  if (std::ranges::any_of(corners, [](double x) { return std::isnan(x); })) {
    return Enclosure::anything();
  }
  return {std::ranges::min(corners), std::ranges::max(corners)};
}

Enclosure remainder_of(DType type, const Enclosure& a, const Enclosure& b) {
  const auto at = [&](double x) {
    return apply(Op::kMod, type, std::array{Scalar::of(type, x), Scalar::of(type, b.low)})
        .as_double();
  };
  if (b.is_point() && (a.is_point() || a.high - a.low < std::abs(b.low) / 2)) {
    const Enclosure ends{at(a.low), at(a.high)};
    if (a.is_point() || ends.low <= ends.high) return ends;
  }
  const bool may_be_nan = holds_zero(b) || std::isinf(a.magnitude());
  return type == f32 && may_be_nan ? Enclosure::anything() : hull(Enclosure::of(0), b);
}

/// Before rounding or wrapping. Neither operand is NaN, or may be.
Enclosure exact_arithmetic(Op op, DType type, const Enclosure& a, const Enclosure& b) {
  const bool is_finite = std::isfinite(a.low + a.high + b.low + b.high);
  switch (op) {
    case Op::kAdd:
      if (is_finite) return {a.low + b.low, a.high + b.high};
      return from_corners(a, b, std::plus{});
    case Op::kSub:
      if (is_finite) return {a.low - b.high, a.high - b.low};
      return from_corners(a, b, std::minus{});
    case Op::kMul:
      return from_corners(a, b, std::multiplies{});
    case Op::kDiv:
      // The sign of a sum that is zero depends on its order.
      return holds_zero(b) ? Enclosure::anything() : from_corners(a, b, std::divides{});
    case Op::kMod:
      return remainder_of(type, a, b);
    case Op::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::kNeg:
      return {-a.high, -a.low};
    case Op::kAbs:
      return {holds_zero(a) ? 0 : std::min(std::abs(a.low), std::abs(a.high)), a.magnitude()};
    case Op::kRound:
      return {std::nearbyint(a.low), std::nearbyint(a.high)};
    case Op::kFloor:
      return {std::floor(a.low), std::floor(a.high)};
    default:
      bug("the operation is arithmetic");
  }
}

Enclosure integer_arithmetic(Op op, const Enclosure& a, const Enclosure& b) {
  const Enclosure exact = exact_arithmetic(op, i32, a, b);
  if (exact.low >= kAnyInteger.low && exact.high <= kAnyInteger.high) return exact;
  if (!a.is_point() || !b.is_point()) return kAnyInteger;
  return Enclosure::of(
      apply(op, i32, std::array{Scalar::of(i32, a.low), Scalar::of(i32, b.low)}).as_double());
}

/// What a kernel may make of a function whose value at `x` is `y`.
Enclosure around_value(double x, double y) {
  if (std::isnan(y) || (y == 0 && (x == 0 || std::isinf(x)))) return Enclosure::of(y);
  const double size = std::min<double>(std::abs(y), FloatLimits::max());
  // An exponential multiplies the rounding error of its argument by the argument. A result below
  // the normal numbers may be flushed to zero.
  const double gain = size > 0 ? std::max(1.0, std::abs(std::ilogb(size)) / 8.0) : 0;
  const double error = (size * kFunctionError * gain) + FloatLimits::min();
  const double least = std::max(size - error, 0.0);
  const double most = std::abs(y) + error;
  return std::signbit(y) ? Enclosure{-most, -least} : Enclosure{least, most};
}

Enclosure function_at(Op op, double x) {
  return around_value(x, arithmetic::elementary(op, static_cast<float>(x)));
}

/// The peaks and the troughs of sin or cos within `x`, joined with the values at its `ends`.
Enclosure with_peaks(Op op, const Enclosure& x, Enclosure ends) {
  if (std::isinf(x.magnitude())) return Enclosure::anything();
  const Enclosure peak = around_value(0, 1);
  // In half turns from a peak. Floats too large for a double to tell their phase lie turns apart.
  const double phase = op == Op::kSin ? 0.5 : 0;
  const double first = std::ceil((x.low * std::numbers::inv_pi) - phase);
  const double last = std::floor((x.high * std::numbers::inv_pi) - phase);
  if (first > last) return ends;
  const bool is_peak = std::fmod(first, 2) == 0;
  if (first < last || is_peak) ends.high = peak.high;
  if (first < last || !is_peak) ends.low = -peak.high;
  return ends;
}

/// Unlike all other arithmetic, it may make 1 of a NaN.
Enclosure power_of(const Enclosure& base, const Enclosure& exponent) {
  if (exponent.is_zero() || (base.is_point() && base.low == 1)) return Enclosure::of(1);
  if (base.is_nan() || exponent.is_nan()) {
    return holds_zero(exponent) || base.contains(1) ? Enclosure::anything() : not_a_number();
  }
  // The sign of a zero is not known, nor which exponents between two are whole.
  if (base.is_anything() || exponent.is_anything() || (holds_zero(base) && exponent.low < 0) ||
      (base.low < 0 && !exponent.is_point())) {
    return Enclosure::anything();
  }
  const auto at = [](double x, double y) {
    return around_value(x, arithmetic::power(static_cast<float>(x), static_cast<float>(y)));
  };
  // It is monotonic in the exponent, and in the base on each side of zero. Minus infinity has
  // powers that no finite negative base has.
  Enclosure result = at(base.low, exponent.low);
  if (base.is_point() && exponent.is_point()) return result;
  for (const double x : {base.low, -1.0, 0.0, base.high}) {
    if (base.contains(x)) result = hull(result, hull(at(x, exponent.low), at(x, exponent.high)));
  }
  return result;
}

Enclosure function_of(Op op, const Enclosure& x) {
  if (op == Op::kRsqrt && holds_zero(x)) return Enclosure::anything();
  Enclosure result = function_at(op, x.low);
  if (x.is_point()) return result;
  result = hull(result, function_at(op, x.high));
  if (op == Op::kSin || op == Op::kCos) return with_peaks(op, x, result);
  // These three have a minimum; the others are monotonic.
  for (const auto& [function, at] :
       {std::pair{Op::kGelu, -0.751792}, {Op::kGeluTanh, -0.752461}, {Op::kSilu, -1.278465}}) {
    if (op == function && x.contains(at)) result = hull(result, function_at(op, at));
  }
  return result;
}

Enclosure bits_of(Op op, const Enclosure& a, const Enclosure& b) {
  const auto at = [&](double x) {
    return apply(op, i32, std::array{Scalar::of(i32, x), Scalar::of(i32, b.low)}).as_double();
  };
  if (!b.is_point()) return kAnyInteger;
  if (a.is_point() || op == Op::kShiftRight) return {at(a.low), at(a.high)};
  return b.low >= 0 ? Enclosure{0, b.low} : kAnyInteger;
}

Enclosure decoded(Coding coding, const Enclosure& codes) {
  const auto at = [&](int code) { return Enclosure::of(decode(coding, code)); };
  if (codes.low < 0 || codes.high > 255) return Enclosure::anything();
  Enclosure values = at(static_cast<int>(codes.low));
  for (int code = static_cast<int>(codes.low) + 1; code <= codes.high; ++code) {
    values = hull(values, at(code));
  }
  return values;
}

/// Codes rise with the value, or for e2m1 with its magnitude on each side of zero.
Enclosure encoded(Coding coding, const Enclosure& value) {
  const auto at = [&](double x) { return Enclosure::of(encode(coding, static_cast<float>(x))); };
  if (value.is_anything()) return {0, coding == Coding::kE2M1 ? 15.0 : 255.0};
  const Enclosure ends = hull(at(value.low), at(value.high));
  return holds_zero(value) ? hull(ends, at(0)) : ends;
}

Enclosure comparison(Op op, const Enclosure& a, const Enclosure& b) {
  if (a.is_nan() || b.is_nan()) return Enclosure::of(op == Op::kNotEqual ? 1 : 0);
  if (a.is_anything() || b.is_anything()) return kEitherTruth;
  if (op == Op::kLess) return truth(a.high < b.low, a.low < b.high);
  if (op == Op::kLessEqual) return truth(a.high <= b.low, a.low <= b.high);
  const bool may_equal = a.low <= b.high && b.low <= a.high;
  const bool must_equal = may_equal && a.is_point() && b.is_point();
  return op == Op::kEqual ? truth(must_equal, may_equal) : truth(!may_equal, !must_equal);
}

}  // namespace

bool Enclosure::is_sharp() const {
  return std::isfinite(magnitude()) && high - low <= kSharpWidth * magnitude();
}

bool Enclosure::contains(double value) const {
  return std::isnan(value) ? is_nan() || is_anything() : low <= value && value <= high;
}

std::string to_string(const Enclosure& enclosure) {
  if (enclosure.low < enclosure.high) {
    return fmt::format("{:.9g} to {:.9g}", enclosure.low, enclosure.high);
  }
  return fmt::format("{:.9g}", enclosure.low);
}

Enclosure hull(const Enclosure& a, const Enclosure& b) {
  if (a.is_nan() || b.is_nan()) return a.is_nan() && b.is_nan() ? a : Enclosure::anything();
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Enclosure outward(const Enclosure& exact) {
  return {float_below(exact.low), -float_below(-exact.high)};
}

Enclosure enclose(Op op, DType operand, const Enclosure& a, const Enclosure& b) {
  if (op == Op::kAnd) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (op == Op::kOr) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (op == Op::kNot) return {1 - a.high, 1 - a.low};
  if (op >= Op::kLess) return comparison(op, a, b);
  if (op == Op::kShiftRight || op == Op::kBitAnd) return bits_of(op, a, b);
  if (is_decoding(op)) return decoded(arithmetic::coding_of(op), a);
  if (is_encoding(op)) return encoded(arithmetic::coding_of(op), a);
  if (operand == i32) return integer_arithmetic(op, a, b);
  if (op == Op::kPow) return outward(power_of(a, b));
  if (a.is_nan() || b.is_nan()) return not_a_number();
  if (a.is_anything() || b.is_anything()) return Enclosure::anything();
  // Rounding outward also keeps the exact product, which a fused multiply-add uses.
  return outward(is_approximated(op) ? function_of(op, a) : exact_arithmetic(op, f32, a, b));
}

Enclosure enclose_cast(DType type, const Enclosure& value) {
  if (type == DType::kBool) return comparison(Op::kNotEqual, value, Enclosure::of(0));
  if (value.is_anything() && is_float(type)) return value;
  const double low = Scalar::of(type, value.low).as_double();
  return {low, value.is_point() ? low : Scalar::of(type, value.high).as_double()};
}

Enclosure enclose_tf32(const Enclosure& factor) {
  if (!std::isfinite(factor.magnitude())) return factor;
  constexpr std::uint32_t kDropped = 0x1FFF;
  const auto nearest = [](double value, bool is_tie_up) -> double {
    const std::uint32_t half = (kDropped / 2) + (is_tie_up == (value > 0) ? 1 : 0);
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(static_cast<float>(value)) + half) &
                                ~kDropped);
  };
  return hull(factor, {nearest(factor.low, false), nearest(factor.high, true)});
}

}  // namespace tilewright
