// What is known of a global buffer's strides before its dynamic sizes are.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"
#include "ir/target.h"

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

/// Whether each run of `width` values of `var` is one vector of a flattened access: contiguous,
/// aligned if the buffer is, and all inside the guard or all outside it.
bool is_one_vector(const Access& flat, const std::vector<Stride>& strides, const Guard& guard,
                   const Var& var, int64_t width);

/// The last axis with a stride of one, if there is any.
std::optional<size_t> contiguous_axis(const Buffer& buffer);

/// The bytes of the widest access for which every row of the buffer is aligned if its first is.
int64_t row_alignment(const Buffer& buffer);

}  // namespace tilewright
