#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "ir/plan.h"
#include "tilewright/workload.h"

namespace tilewright {

struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static ByteRange at(const void* address, int64_t bytes) {
    const auto begin = reinterpret_cast<std::uintptr_t>(address);
    return {begin, begin + bytes};
  }
  bool meets(const ByteRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

/// Which of a launch's tensors may share memory. Inputs may overlap as they like. An output may be
/// the very memory of an input where `may_run_in_place` says so. Nothing else may overlap.
class AliasingRule {
 public:
  explicit AliasingRule(const Workload& workload);

  /// Throws InputError, naming both. The arguments must otherwise suit the plan.
  void check(const kir::Plan& plan, std::span<void* const> tensors, std::span<const int64_t> sizes,
             ByteRange workspace, ByteRange prepared = {}) const;

  /// Positions among the arguments: an input, then an output that may be its very memory.
  const std::vector<std::pair<size_t, size_t>>& in_place() const { return in_place_; }

 private:
  std::vector<std::string> names_;
  size_t inputs_ = 0;
  std::vector<std::pair<size_t, size_t>> in_place_;
};

}  // namespace tilewright
