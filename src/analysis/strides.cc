#include "analysis/strides.h"

#include <algorithm>
#include <numeric>

#include "ir/target.h"

namespace tilewright {

std::optional<int64_t> Stride::as_constant() const {
  if (!sizes.empty()) return std::nullopt;
  return factor;
}

int64_t Stride::divisor() const {
  int64_t known = factor;
  for (const Index& size : sizes) known = checked_mul(known, size.divisor());
  return known;
}

std::vector<Stride> strides_of(const Buffer& buffer) {
  std::vector<Stride> strides(buffer.shape.size());
  Stride dense;
  for (size_t axis = strides.size(); axis-- > 0;) {
    strides[axis] = buffer.strides.empty() ? dense : Stride{buffer.strides[axis]};
    if (const auto extent = buffer.shape[axis].as_constant()) {
      dense.factor = checked_mul(dense.factor, *extent);
    } else {
      dense.sizes.push_back(buffer.shape[axis]);
    }
  }
  return strides;
}

Access flattened(const Program& program, const Access& access) {
  const Buffer& buffer = program.buffer(access.buffer);
  if (buffer.scope != Scope::kGlobal) return access;
  const std::vector<Stride> strides = strides_of(buffer);
  Access flat{access.buffer};
  Index offset;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (const auto stride = strides[axis].as_constant()) {
      offset += access.indices[axis] * *stride;
    } else {
      flat.indices.push_back(access.indices[axis]);
    }
  }
  flat.indices.push_back(std::move(offset));
  return flat;
}

std::vector<Stride> flattened_strides(const Buffer& buffer) {
  std::vector<Stride> strides = strides_of(buffer);
  std::erase_if(strides, [](const Stride& stride) { return stride.as_constant().has_value(); });
  strides.emplace_back();
  return strides;
}

bool is_one_vector(const Access& flat, const std::vector<Stride>& strides, const Guard& guard,
                   const Var& var, int64_t width) {
  const Var within = Var::below("within", width);
  const Var vector = Var::below("vector", ceil_div(var.range().count(), width));
  const Substitution in_vectors(var, vector * width + within);
  for (size_t i = 0; i < flat.indices.size(); ++i) {
    Index start = in_vectors(flat.indices[i]);
    if (strides[i].as_constant() == 1) start = start - within;
    if (start.mentions(within) || start.divisor() * strides[i].divisor() % width != 0) return false;
  }
  return std::ranges::none_of(guard.conditions(), [&](const Index& condition) {
    return (in_vectors(condition) / width).mentions(within);
  });
}

std::optional<size_t> contiguous_axis(const Buffer& buffer) {
  const std::vector<Stride> strides = strides_of(buffer);
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (strides[axis].as_constant() == 1) return axis;
  }
  return std::nullopt;
}

int64_t row_alignment(const Buffer& buffer) {
  const int64_t element = byte_size(buffer.type);
  const std::optional<size_t> contiguous = contiguous_axis(buffer);
  if (!contiguous) return element;
  const std::vector<Stride> strides = strides_of(buffer);
  int64_t bytes = kWidestAccessBytes;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (axis == *contiguous || buffer.shape[axis] == 1) continue;
    bytes = std::gcd(bytes, strides[axis].divisor() * element);
  }
  return bytes;
}

}  // namespace tilewright
