#include "ir/tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tilewright {
namespace {

static_assert(std::endian::native == std::endian::little,
              "an element's bytes are the first bytes of Scalar::bits");

/// Where an element lies in `data`.
std::pair<size_t, size_t> offset_and_width(const Tensor& tensor, int64_t position) {
  const int64_t width = byte_size(tensor.type);
  ensure(position >= 0 && position * width < std::ssize(tensor.data),
         "an element lies within its tensor");
  return {position * width, width};
}

}  // namespace

Tensor Tensor::zeros(DType type, std::vector<int64_t> shape) {
  Tensor tensor{type, std::move(shape)};
  tensor.data.resize(static_cast<size_t>(checked_mul(tensor.elements(), byte_size(type))));
  return tensor;
}

int64_t Tensor::elements() const {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t count = 1;
  for (const int64_t extent : shape) count = checked_mul(count, extent);
  return count;
}

Scalar Tensor::get(int64_t position) const {
  const auto [offset, width] = offset_and_width(*this, position);
  Scalar value{type};
  std::memcpy(&value.bits, &data[offset], width);
  return value;
}

void Tensor::set(int64_t position, Scalar value) {
  ensure(value.type == type, "an element has its tensor's type");
  const auto [offset, width] = offset_and_width(*this, position);
  std::memcpy(&data[offset], &value.bits, width);
}

}  // namespace tilewright
