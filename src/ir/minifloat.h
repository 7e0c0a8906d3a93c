// The floating-point formats that are narrower than f32.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tilewright {

/// A binary format with a sign, a biased exponent and subnormals. Its patterns without the sign are
/// called magnitudes, and are ordered as the values are.
struct Minifloat {
  int exponent_bits = 0;
  int mantissa_bits = 0;
  /// The largest finite magnitude. Those above are NaN, but for the next one if `has_infinity`.
  std::uint64_t largest = 0;
  bool has_infinity = true;
  /// Whether a conversion that overflows, or starts from infinity, gives `largest`.
  bool saturates = false;

  constexpr std::uint64_t sign_bit() const { return 1ULL << (exponent_bits + mantissa_bits); }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }

  float decode(std::uint64_t bits) const {
    const std::uint64_t magnitude = bits & (sign_bit() - 1);
    const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits), 1);
    const std::uint64_t units =
        magnitude - (static_cast<std::uint64_t>(exponent - 1) << mantissa_bits);
    float value = std::numeric_limits<float>::quiet_NaN();
    if (magnitude <= largest) {
      value = std::ldexp(static_cast<float>(units), exponent - bias() - mantissa_bits);
    } else if (has_infinity && magnitude == largest + 1) {
      value = std::numeric_limits<float>::infinity();
    }
    return (bits & sign_bit()) != 0 ? -value : value;
  }

  /// Rounds to nearest, ties to even. Every NaN gives the pattern that CUDA's conversions give.
  std::uint64_t encode(double value) const {
    if (std::isnan(value)) return sign_bit() - 1;
    constexpr int kFractionBits = 52;
    constexpr std::uint64_t kHiddenBit = 1ULL << kFractionBits;
    const auto bits = std::bit_cast<std::uint64_t>(std::abs(value));
    const std::uint64_t significand = (bits & (kHiddenBit - 1)) | kHiddenBit;
    const int exponent = static_cast<int>(bits >> kFractionBits) - 1023 + bias();
    // A subnormal result drops more bits; from 54 on, all give zero.
    const int dropped = std::min(kFractionBits - mantissa_bits + std::max(1 - exponent, 0), 54);
    const std::uint64_t is_odd = (significand >> dropped) & 1;
    const std::uint64_t units = (significand + (1ULL << (dropped - 1)) - 1 + is_odd) >> dropped;
    // The hidden bit, and any carry out of the mantissa, add themselves to the exponent.
    const std::uint64_t magnitude =
        (static_cast<std::uint64_t>(std::max(exponent - 1, 0)) << mantissa_bits) + units;
    return std::min(magnitude, saturates ? largest : largest + 1) |
           (std::signbit(value) ? sign_bit() : 0);
  }
};

inline constexpr Minifloat kE4M3Format{4, 3, 0x7E, false, true};
inline constexpr Minifloat kE5M2Format{5, 2, 0x7B, true, true};
inline constexpr Minifloat kF16Format{5, 10, 0x7BFF};
inline constexpr Minifloat kBF16Format{8, 7, 0x7F7F};

}  // namespace tilewright
