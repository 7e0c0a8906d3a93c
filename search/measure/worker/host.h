#pragma once

#include "runtime/cpu_device.h"
#include "search/measure/worker/host_arrays.h"
#include "search/measure/worker/machine.h"

namespace tilewright::worker {

/// The CPU. Launches are timed by the clock, on operands that stay in whichever cache holds them.
class Host final : public Machine {
 public:
  /// No library that uses OpenMP may have been loaded yet.
  explicit Host(const Target& target);

  const Device& device() const override { return device_; }
  Arrays& arrays() override { return arrays_; }
  int64_t rotated_bytes() const override { return 0; }
  bool overlaps_launches() const override { return false; }
  Replayable replayable(Series series, double microseconds) const override;
  std::vector<VendorCall> library_calls(const Workload& workload,
                                        const VendorProblem& problem) const override;

 private:
  CpuDevice device_;
  HostArrays arrays_;
};

}  // namespace tilewright::worker
