// The types that tensors may be declared in, but that the IR does not compute in. The front end
// holds their codes in bytes, and writes the decoding into each read.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/dtype.h"

namespace tilewright {

enum class Coding : std::uint8_t { kU4, kI4, kE2M1, kE8M0 };

/// As the expression language spells it: "e2m1".
std::string_view to_string(Coding coding);
std::optional<Coding> parse_coding(std::string_view name);

/// Whether a caller's tensor has two codes in each byte along its last axis, the low half first.
constexpr bool is_packed(std::optional<Coding> coding) {
  return coding.has_value() && coding != Coding::kE8M0;
}
constexpr bool codes_floats(Coding coding) { return coding >= Coding::kE2M1; }

/// Only the low bits of the code count.
float decode(Coding coding, std::uint32_t code);
/// The code of the nearest value, ties to even. It saturates. Zero is positive, and NaN becomes
/// zero in all but e8m0.
std::uint32_t encode(Coding coding, float value);

}  // namespace tilewright
