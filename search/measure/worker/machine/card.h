#pragma once

#include <future>

#include "runtime/gpu_device.h"
#include "search/measure/worker/machine/array_kernels.h"
#include "search/measure/worker/machine/machine.h"

namespace tilewright::worker {

/// A GPU. Launches are timed as a graph, and none finds its operands in L2.
class Card final : public Machine {
 public:
  explicit Card(const Target& target);

  const GpuDevice& device() const override { return device_; }
  Arrays& arrays() override { return arrays_; }
  int64_t rotated_bytes() const override;
  bool overlaps_launches() const override { return true; }
  Replayable replayable(Series series, double microseconds) const override;

 private:
  /// The array kernels, which are compiled while the context is being made.
  std::future<Binary> compiling_;
  GpuDevice device_;
  /// The vendor's libraries use whichever context is current.
  ContextScope current_;
  ArrayKernels arrays_;
};

}  // namespace tilewright::worker
