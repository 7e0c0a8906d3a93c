// The meaning of every operation on single values. The evaluator and the simulator compute with
// these functions, and generated code must agree with them (docs/language.md, "Numbers").
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "ir/dtype.h"

namespace tilewright {

/// An operation on values. Its operands have one type, f32 or i32, unless a comment says otherwise;
/// narrower types only appear in loads, stores, casts and selects.
enum class Op : std::uint8_t {
  // f32 or i32. Integers wrap. kMod has the sign of its divisor, and an integer modulo 0 is 0.
  // kMin and kMax keep NaN.
  kAdd,
  kSub,
  kMul,
  kMod,
  kMin,
  kMax,
  kNeg,
  kAbs,
  // f32 only. kRound takes ties to even, and kPow has the special values of C's `pow`.
  kDiv,
  kPow,
  kExp,
  kExp2,
  /// As kExp2, but a kernel may give zero for a subnormal result. Only `rebase` makes it.
  kQuickExp2,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kSqrt,
  kRsqrt,
  kTanh,
  kErf,
  kRound,
  kFloor,
  kGelu,
  kGeluTanh,
  kSilu,
  kSigmoid,
  /// The nearest f32 that TF32 holds, ties to even. Only lowering makes it, for sm_90.
  kRoundTf32,
  // i32 only. A shift keeps the sign, and its distance is 0 to 31.
  kShiftRight,
  kBitAnd,
  // From an i32 code to its f32 value, and back (ir/coding.h).
  kFromE2M1,
  kFromE8M0,
  kToE2M1,
  kToE8M0,
  // f32 or i32, giving bool.
  kLess,
  kLessEqual,
  kEqual,
  kNotEqual,
  // bool.
  kAnd,
  kOr,
  kNot,
  /// A bool, then two values of any one type.
  kSelect,
  /// From any type to any other: to nearest even; integers and 8-bit floats saturate.
  kCast,
};

/// Whether it takes one f32 and gives another, as `exp` and `floor` do.
constexpr bool is_unary_function(Op op) { return op >= Op::kExp && op <= Op::kSigmoid; }
constexpr bool is_decoding(Op op) { return op == Op::kFromE2M1 || op == Op::kFromE8M0; }
constexpr bool is_encoding(Op op) { return op == Op::kToE2M1 || op == Op::kToE8M0; }
/// Whether it is a function that kernels compute only nearly. All else has one right result.
constexpr bool is_approximated(Op op) {
  return op == Op::kPow || (is_unary_function(op) && op != Op::kRound && op != Op::kFloor);
}

/// As the expression language spells it: "+", "exp".
std::string_view to_string(Op op);

/// One value, as the bits that memory holds.
struct Scalar {
  DType type = DType::kI32;
  std::uint64_t bits = 0;  ///< Zero above the type's width.

  /// `value`, converted as by a cast.
  static Scalar of(DType type, double value);
  /// An integer that the type holds.
  static Scalar of_int(DType type, int64_t value);
  double as_double() const;
  /// The value of an integer or a bool.
  int64_t as_int() const;

  bool operator==(const Scalar&) const = default;
};

/// Applies `op`, whose result has the type `result`.
Scalar apply(Op op, DType result, std::span<const Scalar> operands);

}  // namespace tilewright
