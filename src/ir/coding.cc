#include "ir/coding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "ir/minifloat.h"

namespace tilewright {
namespace {

// In the order of the enumerators.
constexpr auto kCodingNames = std::to_array<std::string_view>({"u4", "i4", "e2m1", "e8m0"});
constexpr Minifloat kE2M1Format{2, 1, 0x7, false, true};
constexpr int kE8M0Bias = 127;
constexpr std::uint32_t kE8M0NaN = 255;

std::uint32_t nearest_power_of_two(float value) {
  if (std::isnan(value)) return kE8M0NaN;
  const double held = std::clamp<double>(value, 0x1p-127, 0x1p127);
  const int below = std::ilogb(held) + kE8M0Bias;
  const double middle = std::ldexp(1.5, below - kE8M0Bias);
  return below + (held > middle || (held == middle && below % 2 == 1) ? 1 : 0);
}

}  // namespace

std::string_view to_string(Coding coding) { return kCodingNames.at(static_cast<size_t>(coding)); }

std::optional<Coding> parse_coding(std::string_view name) {
  const auto* found = std::ranges::find(kCodingNames, name);
  if (found == kCodingNames.end()) return std::nullopt;
  return static_cast<Coding>(found - kCodingNames.begin());
}

float decode(Coding coding, std::uint32_t code) {
  const auto low = static_cast<int>(code % (is_packed(coding) ? 16 : 256));
  if (coding == Coding::kE2M1) return kE2M1Format.decode(low);
  if (coding != Coding::kE8M0)
    return static_cast<float>(coding == Coding::kI4 ? (low ^ 8) - 8 : low);
  return std::cmp_equal(low, kE8M0NaN) ? std::numeric_limits<float>::quiet_NaN()
                                       : std::ldexp(1.0F, low - kE8M0Bias);
}

std::uint32_t encode(Coding coding, float value) {
  if (coding == Coding::kE8M0) return nearest_power_of_two(value);
  if (std::isnan(value)) return 0;
  if (coding == Coding::kE2M1) {
    const auto code = static_cast<std::uint32_t>(kE2M1Format.encode(value));
    return code == kE2M1Format.sign_bit() ? 0 : code;
  }
  const float least = coding == Coding::kI4 ? -8 : 0;
  const auto whole = static_cast<int>(std::nearbyint(std::clamp(value, least, least + 15)));
  return static_cast<std::uint32_t>(whole) % 16;
}

}  // namespace tilewright
