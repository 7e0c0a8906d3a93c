// What is known of a global buffer's strides before its dynamic sizes are.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace tilewright {

/// A stride in elements: `factor`, times each of `sizes`.
struct Stride {
  int64_t factor = 1;
  std::vector<Index> sizes;

  std::optional<int64_t> as_constant() const;
  /// The largest number known to divide it.
  int64_t divisor() const;
  bool operator==(const Stride&) const = default;
};

std::vector<Stride> strides_of(const Buffer& buffer);

/// A global access as the indices whose strides are dynamic, then one offset for all the others.
/// Any other access is left as it is.
Access flattened(const Program& program, const Access& access);
/// The stride of each index of such an access.
std::vector<Stride> flattened_strides(const Buffer& buffer);

/// The last axis with a stride of one, if there is any.
std::optional<size_t> contiguous_axis(const Buffer& buffer);

/// The widest access, up to 16 bytes, for which every row of the buffer is aligned if its first is.
int64_t row_alignment(const Buffer& buffer);

}  // namespace tilewright
