#include "ir/arithmetic.h"

#include <numbers>
#include <vector>

#include "ir/minifloat.h"

namespace tilewright::arithmetic {
namespace {

template <const Minifloat& kFormat>
const float* decoded_patterns() {
  static const std::vector<float> values = [] {
    std::vector<float> table(2 * kFormat.sign_bit());
    for (size_t bits = 0; bits < table.size(); ++bits) table[bits] = kFormat.decode(bits);
    return table;
  }();
  return values.data();
}

/// Where an integer needs more than a double's 53 bits, those cut off are kept as one set bit.
/// Rounding the result to a narrower float is then the same as rounding the integer.
double with_sticky_bit(int64_t value) {
  constexpr int64_t kExact = int64_t{1} << 53;
  constexpr int64_t kCut = (1 << 11) - 1;
  const bool fits = (value > -kExact && value < kExact) || (value & kCut) == 0;
  return static_cast<double>(fits ? value : (value & ~kCut) | (kCut + 1));
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

double in_double(Op op, double x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  switch (op) {
    case Op::kExp:
      return std::exp(x);
    case Op::kExp2:
    case Op::kQuickExp2:
      return std::exp2(x);
    case Op::kExpm1:
      return std::expm1(x);
    case Op::kLog:
      return std::log(x);
    case Op::kLog1p:
      return std::log1p(x);
    case Op::kSin:
      return std::sin(x);
    case Op::kCos:
      return std::cos(x);
    case Op::kSqrt:
      return std::sqrt(x);
    case Op::kRsqrt:
      return 1 / std::sqrt(x);
    case Op::kTanh:
      return std::tanh(x);
    case Op::kErf:
      return std::erf(x);
    case Op::kRound:
      return std::nearbyint(x);
    case Op::kFloor:
      return std::floor(x);
    // The usual 1 + erf and 1 + tanh would cancel where x is negative.
    case Op::kGelu:
      return x * std::erfc(-x / sqrt2) / 2;
    case Op::kGeluTanh:
      return x * logistic(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
    case Op::kSilu:
      return x * logistic(x);
    case Op::kSigmoid:
      return logistic(x);
    default:
      bug("the operation is a function of one f32");
  }
}

}  // namespace

const float* values_of(DType type) {
  switch (type) {
    case f16:
      return decoded_patterns<kF16Format>();
    case bf16:
      return decoded_patterns<kBF16Format>();
    case e4m3:
      return decoded_patterns<kE4M3Format>();
    case e5m2:
      return decoded_patterns<kE5M2Format>();
    default:
      return nullptr;
  }
}

float elementary(Op op, float x) { return static_cast<float>(in_double(op, x)); }

float power(float base, float exponent) {
  return static_cast<float>(std::pow(double{base}, double{exponent}));
}

Bits convert(DType from, DType to, Bits bits) {
  if (from == to) return bits;
  const Scalar value{from, bits};
  return Scalar::of(to, from == DType::kI64 ? with_sticky_bit(value.as_int()) : value.as_double())
      .bits;
}

Bits to_tf32(Bits bits, Rounding rounding) {
  constexpr Bits kLastPlace = Bits{1} << 13;
  if (std::isnan(from_bits<float>(bits))) return bits;
  const bool tie_stays = rounding == Rounding::kNearestEven && (bits & kLastPlace) == 0;
  if (rounding != Rounding::kTowardZero) bits += (kLastPlace / 2) - (tie_stays ? 1 : 0);
  return bits & ~(kLastPlace - 1);
}

}  // namespace tilewright::arithmetic
