#pragma once

#include <cstddef>
#include <vector>

#include "ir/scalar.h"

namespace tilewright {

/// A dense row-major array on the host. It holds the logical shape, whatever a buffer's strides.
struct Tensor {
  DType type{};
  std::vector<int64_t> shape;
  std::vector<std::byte> data;

  static Tensor zeros(DType type, std::vector<int64_t> shape);

  int64_t elements() const;
  Scalar get(int64_t position) const;
  void set(int64_t position, Scalar value);

  bool operator==(const Tensor&) const = default;
};

}  // namespace tilewright
