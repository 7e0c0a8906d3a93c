// What preparing a workload's constants leaves in memory. None of this needs a GPU.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/plan.h"

namespace tilewright {

/// The prepared memory of the plans of one workload. It holds a copy of each constant that a launch
/// reads as it is, and then what the plans' preparing kernels write. Plans that prepare alike share
/// that.
struct PreparedLayout {
  explicit PreparedLayout(std::span<const kir::Plan* const> plans);

  struct Copy {
    int64_t offset = 0;
    int64_t bytes = 0;
  };
  /// For each input and output: set if it is such a constant.
  std::vector<std::optional<Copy>> copies;

  struct Region {
    /// Of Arguments::prepared.
    int64_t offset = 0;
    /// Whether this plan's kernels fill it. Else it has none, or an earlier plan's do.
    bool is_own = false;
  };
  /// One for each plan.
  std::vector<Region> regions;

  int64_t bytes = 0;
};

}  // namespace tilewright
