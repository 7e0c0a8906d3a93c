#pragma once

#include "runtime/cpu_device.h"
#include "search/measure/worker/machine/arrays.h"
#include "search/measure/worker/machine/machine.h"

namespace tilewright::worker {

/// For tensors in the host's memory.
class HostArrays final : public Arrays {
 public:
  void repeat(const Tensor& pattern, const Placement& placement,
              std::span<std::byte* const> places) const override;
  std::vector<Scalar> gather(const std::byte* data, const Placement& placement,
                             std::span<const int64_t> positions) override;
  Differences compare(const std::byte* actual, const std::byte* expected,
                      const Placement& placement, float typical) override;
  int64_t count_unpoisoned(const DeviceTensor& tensor, std::byte poison) const override;
};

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

 private:
  CpuDevice device_;
  HostArrays arrays_;
};

}  // namespace tilewright::worker
