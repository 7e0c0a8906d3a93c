// Filling and comparing tensors on a GPU, where 100 MB take well under a millisecond.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/gpu.h"
#include "search/measure/worker/machine/array_plan.h"
#include "search/measure/worker/machine/arrays.h"

namespace tilewright::worker {

class ArrayKernels final : public Arrays {
 public:
  static Binary compile(int arch);

  /// `binary` is from `compile`. All work goes to `stream`.
  ArrayKernels(const Stream& stream, const Binary& binary);

  void repeat(const Tensor& pattern, const Placement& placement,
              std::span<std::byte* const> places) const override;
  std::vector<Scalar> gather(const std::byte* data, const Placement& placement,
                             std::span<const int64_t> positions) override;
  Differences compare(const std::byte* actual, const std::byte* expected,
                      const Placement& placement, float typical) override;
  int64_t count_unpoisoned(const DeviceTensor& tensor, std::byte poison) const override;

  /// Queues a kernel that does next to nothing, and knows nothing of dependent launches.
  void launch_unrelated() const;

 private:
  using Addresses = std::map<ArrayGlobal, const void*>;

  /// Puts a placement's axes on the device, for the launches that follow.
  ArrayScalars walk_over(const Placement& placement) const;
  void launch(ArrayKernel which, const ArrayScalars& scalars, Addresses addresses) const;
  /// Launches on cleared results, and waits for the first of them.
  void collect(ArrayKernel which, const ArrayScalars& scalars, Addresses addresses,
               std::span<std::byte> results) const;
  const std::byte* value_table(DType type);

  const Stream& stream_;
  kir::Plan plan_;
  Module module_;
  std::vector<Function> functions_;
  DeviceMemory axes_;
  DeviceMemory offsets_;
  DeviceMemory results_;
  std::map<DType, DeviceMemory> value_tables_;
};

}  // namespace tilewright::worker
