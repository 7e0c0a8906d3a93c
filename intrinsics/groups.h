#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/target.h"
#include "tilewright/intrinsic_name.h"

namespace tilewright {

/// The instructions of one family that multiply one pair of types. Their operands are in shared
/// memory and their sums in registers; how tiles get there is chosen for each operand.
struct IntrinsicGroup {
  std::string family;
  /// Of both factors.
  DType type{};
  /// The widths that the instruction has: the multiples of `width_step` up to `max_width`.
  int64_t width_step = 0;
  int64_t max_width = 0;

  /// The instruction that adds a product of that many columns.
  IntrinsicName compute(int64_t width) const { return {family, {type}, {width}}; }
};

/// Those that the target has.
std::vector<IntrinsicGroup> intrinsic_groups(const Target& target);

}  // namespace tilewright
