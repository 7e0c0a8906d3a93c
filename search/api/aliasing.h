#pragma once

#include <span>
#include <vector>

#include "ir/plan.h"
#include "tilewright/workload.h"

namespace tilewright {

/// Which of a launch's tensors may share memory. Inputs may overlap as they like. An output may be
/// the very memory of an input where `may_run_in_place` says so. Nothing else may overlap.
class AliasingRule {
 public:
  explicit AliasingRule(const Workload& workload);

  /// Throws InputError, naming both. The arguments must otherwise suit the plan.
  void check(const kir::Plan& plan, std::span<void* const> tensors, std::span<const int64_t> sizes,
             const void* workspace, int64_t workspace_bytes) const;

  /// Positions among the arguments: an input, then an output that may be its very memory.
  const std::vector<std::pair<size_t, size_t>>& in_place() const { return in_place_; }

 private:
  std::vector<std::string> names_;
  size_t inputs_ = 0;
  std::vector<std::pair<size_t, size_t>> in_place_;
};

}  // namespace tilewright
