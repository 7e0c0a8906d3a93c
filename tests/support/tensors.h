// Small tensors, to and from plain numbers.
#pragma once

#include <utility>
#include <vector>

#include "ir/tensor.h"
#include "support/random.h"

namespace tilewright {

inline Tensor tensor_of(DType type, std::vector<int64_t> shape, const std::vector<double>& values) {
  Tensor tensor = Tensor::zeros(type, std::move(shape));
  ensure(tensor.elements() == std::ssize(values), "there is a value for each element");
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.set(i, Scalar::of(type, values[i]));
  return tensor;
}

/// Integers from -3 to 3, or from 0 for u8. Every type holds them, and short sums are exact.
inline Tensor small_integers(DType type, std::vector<int64_t> shape, Random& random) {
  Tensor tensor = Tensor::zeros(type, std::move(shape));
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    tensor.set(i, Scalar::of_int(type, random.between(-3, 3)));
  }
  return tensor;
}

inline std::vector<double> numbers_in(const Tensor& tensor) {
  std::vector<double> values(tensor.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.get(i).as_double();
  return values;
}

}  // namespace tilewright
