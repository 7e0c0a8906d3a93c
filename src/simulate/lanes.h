// The lanes of a warp run together, each statement for those that control has brought to it.
// Here is what all parts of the simulator share: sets of lanes, their values, and reporting a
// fault.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "ir/program.h"
#include "simulate/simulate.h"

namespace tilewright::simulator {

/// A set of lanes.
using Mask = std::uint32_t;

constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }
constexpr int first_lane(Mask lanes) { return std::countr_zero(lanes); }

template <typename Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
}

struct Value {
  /// As Scalar::bits.
  std::uint64_t bits = 0;
  /// Whether it depends on something that was never written.
  bool poison = false;
};

/// A value for each lane.
struct Values {
  std::array<std::uint64_t, kWarpThreads> bits{};
  Mask poison = ~Mask{0};

  Value get(int lane) const { return {bits[lane], (poison & lane_bit(lane)) != 0}; }
  void set(int lane, Value value) {
    bits[lane] = value.bits;
    poison = value.poison ? poison | lane_bit(lane) : poison & ~lane_bit(lane);
  }
  void set(Mask lanes, const Values& from) {
    for_each_lane(lanes, [&](int lane) { bits[lane] = from.bits[lane]; });
    poison = (poison & ~lanes) | (from.poison & lanes);
  }
};

using Integers = std::array<int64_t, kWarpThreads>;

/// Ends the simulation. Callers on the way out add the warp, the CTA and the kernel.
template <typename... Args>
[[noreturn]] void report(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw SimulationError(fault, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tilewright::simulator
