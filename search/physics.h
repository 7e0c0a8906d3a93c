// The first half of the cost model: how long a schedule should take, read off its loop IR.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/program.h"
#include "ir/target.h"

namespace tilewright {

struct Feature {
  std::string_view name;
  double value = 0;
};

struct Estimate {
  double seconds = 0;
  /// For learning what the estimate misses. Always the same names in the same order, and values of
  /// the order of one.
  std::vector<Feature> features;
};

/// Takes a schedule before or after its postprocessors, with a value for each dynamic size. Throws
/// ScheduleError if it plainly does not fit the target.
Estimate estimate(const Program& program, const Target& target, std::span<const int64_t> sizes);

}  // namespace tilewright
