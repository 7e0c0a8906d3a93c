#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "runtime/device_tensor.h"

namespace tilewright::worker {

/// Where two tensors differ. NaN equals NaN there, and -0 equals 0.
struct Differences {
  /// The elements go to so many groups in turn, in runs of `kRun`.
  static constexpr int64_t kGroups = 16;
  static constexpr int64_t kRun = 256;
  /// A key is how far apart two elements are, above the bits of their row-major position.
  static constexpr int64_t kPositionBits = 40;

  int64_t count = 0;
  /// The largest key of each group, or zero.
  std::array<int64_t, kGroups> keys{};

  /// The position of the element that differs most in each group, the worst first.
  std::vector<int64_t> suspects() const {
    std::array sorted = keys;
    std::ranges::sort(sorted, std::greater{});
    std::vector<int64_t> positions;
    for (const int64_t key : sorted) {
      if (key != 0) positions.push_back(key % (int64_t{1} << kPositionBits));
    }
    return positions;
  }
};

/// Fills and compares tensors where they lie.
class Arrays {
 public:
  virtual ~Arrays() = default;

  /// Sets the elements of the tensor at each of `places` by repeating `pattern`, in row-major
  /// order.
  virtual void repeat(const Tensor& pattern, const Placement& placement,
                      std::span<std::byte* const> places) const = 0;

  /// The elements at these row-major positions.
  virtual std::vector<Scalar> gather(const std::byte* data, const Placement& placement,
                                     std::span<const int64_t> positions) = 0;

  /// Compares two tensors of one placement. A difference counts in proportion to the expected
  /// magnitude plus `typical`, since where terms cancel, a small value has the error of a large
  /// one.
  virtual Differences compare(const std::byte* actual, const std::byte* expected,
                              const Placement& placement, float typical) = 0;

  /// The bytes of a tensor, its gaps and its guards that hold anything else.
  virtual int64_t count_unpoisoned(const DeviceTensor& tensor, std::byte poison) const = 0;
};

}  // namespace tilewright::worker
