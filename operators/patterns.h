// Drawing the inputs that operators are checked and timed on.
#pragma once

#include <algorithm>
#include <cstring>

#include "ir/tensor.h"

namespace tilewright::operators {

inline bool is_prime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

/// The length of the pattern for a tensor of so many elements: all of them, or else a prime of at
/// least `least` that does not divide them, so that neither rows nor columns repeat.
inline int64_t pattern_length(int64_t elements, int64_t least = 0) {
  constexpr int64_t kShortest = 65521;
  // Longer than any cache, and short enough for the host to draw in about a second.
  constexpr int64_t kLongest = int64_t{1} << 27;
  int64_t length = std::clamp(least, kShortest, kLongest);
  while (length < elements && (!is_prime(length) || elements % length == 0)) ++length;
  return std::min(length, elements);
}

/// A flat tensor whose elements have the bits that `draw` returns.
template <typename Draw>
Tensor drawn(DType type, int64_t length, Draw draw) {
  Tensor pattern = Tensor::zeros(type, {length});
  const auto fill = [&]<typename Bits>(Bits bits) {
    for (std::byte* next = pattern.data.data(); length > 0; --length, next += sizeof(bits)) {
      bits = static_cast<Bits>(draw());
      std::memcpy(next, &bits, sizeof(bits));
    }
  };
  const int64_t width = byte_size(type);
  if (width == 1) fill(std::uint8_t{});
  if (width == 2) fill(std::uint16_t{});
  if (width == 4) fill(std::uint32_t{});
  if (width == 8) fill(std::uint64_t{});
  return pattern;
}

}  // namespace tilewright::operators
