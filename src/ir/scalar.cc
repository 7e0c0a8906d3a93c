#include "ir/scalar.h"

#include <array>
#include <cmath>
#include <limits>

#include "ir/arithmetic.h"
#include "ir/minifloat.h"

namespace tilewright {
namespace {

template <typename Integer>
std::uint64_t saturated(double value) {
  using Limits = std::numeric_limits<Integer>;
  const double rounded = std::isnan(value) ? 0 : std::nearbyint(value);
  Integer result = Limits::max();
  if (rounded < static_cast<double>(Limits::max())) {
    result = static_cast<Integer>(std::max(rounded, static_cast<double>(Limits::min())));
  }
  return static_cast<std::make_unsigned_t<Integer>>(result);
}

}  // namespace

std::string_view to_string(Op op) {
  // In the order of the enumerators.
  static constexpr std::array kNames{
      "+",         "-",         "*",       "%",       "min",        "max",   "-",     "abs",
      "/",         "pow",       "exp",     "exp2",    "quick_exp2", "expm1", "log",   "log1p",
      "sin",       "cos",       "sqrt",    "rsqrt",   "tanh",       "erf",   "round", "floor",
      "gelu",      "gelu_tanh", "silu",    "sigmoid", "round_tf32", ">>",    "&",     "from_e2m1",
      "from_e8m0", "to_e2m1",   "to_e8m0", "<",       "<=",         "==",    "!=",    "and",
      "or",        "not",       "select",  "cast"};
  static_assert(kNames.size() == static_cast<size_t>(Op::kCast) + 1);
  return kNames.at(static_cast<size_t>(op));
}

Scalar Scalar::of(DType type, double value) {
  switch (type) {
    case DType::kBool:
      return {type, arithmetic::to_bits(value != 0)};
    case DType::kI8:
      return {type, saturated<std::int8_t>(value)};
    case DType::kU8:
      return {type, saturated<std::uint8_t>(value)};
    case DType::kI32:
      return {type, saturated<std::int32_t>(value)};
    case DType::kI64:
      return {type, saturated<std::int64_t>(value)};
    case DType::kE4M3:
      return {type, kE4M3Format.encode(value)};
    case DType::kE5M2:
      return {type, kE5M2Format.encode(value)};
    case DType::kF16:
      return {type, kF16Format.encode(value)};
    case DType::kBF16:
      return {type, kBF16Format.encode(value)};
    case DType::kF32:
      return {type, arithmetic::to_bits(static_cast<float>(value))};
  }
  bug("a type is one of the enumerators");
}

Scalar Scalar::of_int(DType type, int64_t value) {
  return {type, arithmetic::convert(DType::kI64, type, static_cast<std::uint64_t>(value))};
}

double Scalar::as_double() const {
  if (type == f32) return arithmetic::from_bits<float>(bits);
  if (const float* values = arithmetic::values_of(type)) return values[bits];
  return static_cast<double>(as_int());
}

int64_t Scalar::as_int() const {
  if (type == i32) return static_cast<std::int32_t>(bits);
  if (type == i8) return static_cast<std::int8_t>(bits);
  ensure(!is_float(type), "only an integer or a bool is read as an integer");
  return static_cast<int64_t>(bits);
}

Scalar apply(Op op, DType result, std::span<const Scalar> operands) {
  const auto bits = [&](size_t i) { return i < operands.size() ? operands[i].bits : 0; };
  const auto call = [&](auto operation) { return operation(bits(0), bits(1), bits(2)); };
  return {result, arithmetic::with_operation(op, operands.back().type, result, call)};
}

}  // namespace tilewright
