#pragma once

#include "search/measure/worker/arrays.h"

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

}  // namespace tilewright::worker
