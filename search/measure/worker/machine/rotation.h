#pragma once

#include <vector>

#include "schedule/computation.h"
#include "search/measure/worker/machine/machine.h"

namespace tilewright::worker {

/// Copies of a workload's tensors, with inputs that repeat `patterns`. Timed launches take them in
/// turn.
class Rotation {
 public:
  Rotation(Machine& machine, const Patterns& patterns, const std::vector<Placement>& inputs,
           const std::vector<Placement>& outputs);

  int64_t copies() const { return std::ssize(pointers_); }
  /// The inputs, then the outputs, for the launch of this number.
  std::span<void* const> tensors(int64_t launch) const { return pointers_[launch % copies()]; }

 private:
  std::vector<DeviceMemory> memory_;
  std::vector<std::vector<void*>> pointers_;
};

}  // namespace tilewright::worker
