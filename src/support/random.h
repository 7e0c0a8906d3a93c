#pragma once

#include <cstdint>
#include <iterator>

namespace tilewright {

/// A seeded generator (SplitMix64) that draws the same numbers under every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  /// A number in [0, count).
  std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(count));
  }

  /// A number in [low, high].
  std::int64_t between(std::int64_t low, std::int64_t high) { return low + below(high - low + 1); }

  /// A number in [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  bool chance(double probability) { return uniform() < probability; }

  /// One element of a non-empty sequence.
  template <typename Sequence>
  auto pick(const Sequence& sequence) {
    return *(std::begin(sequence) + below(std::ssize(sequence)));
  }

 private:
  std::uint64_t state_;
};

}  // namespace tilewright
