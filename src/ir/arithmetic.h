// Each operation as a function object on bits. Choosing one costs a switch, and a loop that is
// handed one can inline it: that is how single values and whole runs share one definition.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <type_traits>

#include "ir/coding.h"
#include "ir/scalar.h"

namespace tilewright::arithmetic {

/// A value as in Scalar::bits.
using Bits = std::uint64_t;

template <typename T>
T from_bits(Bits bits) {
  return std::bit_cast<T>(static_cast<std::uint32_t>(bits));
}
inline Bits to_bits(float value) { return std::bit_cast<std::uint32_t>(value); }
inline Bits to_bits(std::int32_t value) { return static_cast<std::uint32_t>(value); }
inline Bits to_bits(std::uint32_t value) { return value; }
inline Bits to_bits(bool value) { return value ? 1 : 0; }

/// For a float type narrower than f32: the value of each of its patterns. Else null.
const float* values_of(DType type);
/// An operation that `is_unary_function`.
float elementary(Op op, float x);
float power(float base, float exponent);
Bits convert(DType from, DType to, Bits bits);

enum class Rounding : std::uint8_t { kTowardZero, kNearestEven, kNearestAway };
/// An f32 with the 10 fraction bits of TF32. The other 13 become zero, unless it is NaN.
Bits to_tf32(Bits bits, Rounding rounding);

/// For an operation that decodes or encodes.
constexpr Coding coding_of(Op op) {
  return op == Op::kFromE2M1 || op == Op::kToE2M1 ? Coding::kE2M1 : Coding::kE8M0;
}

/// -0 counts as less than +0, as it does on the GPU.
template <typename T>
T minimum(T a, T b) {
  return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
}
template <typename T>
T maximum(T a, T b) {
  return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
}

template <typename T>
T modulo(T a, T b) {
  T rest = 0;
  if constexpr (std::is_same_v<T, float>) {
    rest = std::fmod(a, b);
    if (rest == 0) return std::copysign(rest, b);
  } else if (b != 0 && b != -1) {
    rest = a % b;
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// The type in which arithmetic on T wraps.
template <typename T>
using Wrapping = std::conditional_t<std::is_same_v<T, float>, float, std::uint32_t>;

template <typename T, typename Function>
auto unary(Function function) {
  return [=](Bits a, Bits, Bits) { return to_bits(function(from_bits<T>(a))); };
}
template <typename T, typename Function>
auto binary(Function function) {
  return [=](Bits a, Bits b, Bits) { return to_bits(function(from_bits<T>(a), from_bits<T>(b))); };
}

/// As `with_operation`, for those by which a reduction may combine values of type T.
template <typename T, typename Use>
auto with_combiner(Op op, Use use) {
  if (op == Op::kAdd) return use(binary<Wrapping<T>>(std::plus{}));
  if (op == Op::kMin) return use(binary<T>([](T a, T b) { return minimum(a, b); }));
  if (op == Op::kMax) return use(binary<T>([](T a, T b) { return maximum(a, b); }));
  bug("the operation suits the type of its operands");
}

/// As `with_operation`, for those that take either f32 or i32.
template <typename T, typename Use>
auto with_numeric(Op op, Use use) {
  using W = Wrapping<T>;
  switch (op) {
    case Op::kSub:
      return use(binary<W>(std::minus{}));
    case Op::kMul:
      return use(binary<W>(std::multiplies{}));
    case Op::kMod:
      return use(binary<T>([](T a, T b) { return modulo(a, b); }));
    case Op::kNeg:
      return use(unary<W>(std::negate{}));
    case Op::kAbs:
      return use(unary<T>([](T a) { return std::signbit(a) ? -W(a) : W(a); }));
    case Op::kLess:
      return use(binary<T>(std::less{}));
    case Op::kLessEqual:
      return use(binary<T>(std::less_equal{}));
    case Op::kEqual:
      return use(binary<T>(std::equal_to{}));
    case Op::kNotEqual:
      return use(binary<T>(std::not_equal_to{}));
    default:
      return with_combiner<T>(op, use);
  }
}

/// Calls `use` with a function from three operands to the result, which ignores those that `op`
/// does not take. `operand` is the type of the last one that it takes.
template <typename Use>
auto with_operation(Op op, DType operand, DType result, Use use) {
  switch (op) {
    case Op::kAnd:
    case Op::kBitAnd:
      return use([](Bits a, Bits b, Bits) { return a & b; });
    case Op::kOr:
      return use([](Bits a, Bits b, Bits) { return a | b; });
    case Op::kNot:
      return use([](Bits a, Bits, Bits) { return a ^ 1; });
    case Op::kSelect:
      return use([](Bits a, Bits b, Bits c) { return a != 0 ? b : c; });
    case Op::kShiftRight:
      return use(
          binary<std::int32_t>([](std::int32_t a, std::int32_t b) { return a >> (b & 31); }));
    case Op::kFromE2M1:
    case Op::kFromE8M0:
      return use(
          unary<std::uint32_t>([=](std::uint32_t code) { return decode(coding_of(op), code); }));
    case Op::kToE2M1:
    case Op::kToE8M0:
      return use(unary<float>([=](float x) { return encode(coding_of(op), x); }));
    case Op::kCast:
      if (const float* values = result == f32 ? values_of(operand) : nullptr) {
        return use([=](Bits a, Bits, Bits) { return to_bits(values[a]); });
      }
      return use([=](Bits a, Bits, Bits) { return convert(operand, result, a); });
    default:
      break;
  }
  if (operand == i32) return with_numeric<std::int32_t>(op, use);
  ensure(operand == f32, "arithmetic is done in f32 or i32");
  if (op == Op::kRoundTf32) {
    return use([](Bits a, Bits, Bits) { return to_tf32(a, Rounding::kNearestEven); });
  }
  if (op == Op::kDiv) return use(binary<float>(std::divides{}));
  if (op == Op::kPow) return use(binary<float>(power));
  if (is_unary_function(op)) {
    return use(unary<float>([=](float x) { return elementary(op, x); }));
  }
  return with_numeric<float>(op, use);
}

}  // namespace tilewright::arithmetic
