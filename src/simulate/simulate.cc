#include "simulate/simulate.h"

#include <algorithm>

#include "simulate/statements.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright {
namespace simulator {
namespace {

void require_sizes_fit(const kir::Plan& plan, std::span<const int64_t> sizes) {
  if (sizes.size() != plan.sizes.size()) {
    fail<InputError>("the plan has {} dynamic sizes, but {} are given", plan.sizes.size(),
                     sizes.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto& [variable, range] = plan.sizes[i];
    if (sizes[i] < range.min || sizes[i] > range.max) {
      fail<InputError>("{} is {}, which is outside its range {}..{}", variable->name, sizes[i],
                       range.min, range.max);
    }
  }
}

/// The global memory of one run of a plan.
class Device {
 public:
  Device(const kir::Plan& plan, std::span<const int64_t> sizes) : plan_(plan), sizes_(sizes) {
    for (const kir::Global& global : plan.globals) {
      const int64_t width = byte_size(global.memory->type);
      const Array array{global.memory,
                        plan.span(global, sizes),
                        width,
                        arrays_.size(),
                        0,
                        std::max(global.alignment, width),
                        global.role != BufferRole::kTemporary};
      arrays_.push_back(array);
      Storage& storage = storages_.emplace_back(array.elements * width, Storage::State::kGap);
      for (const int64_t offset : offsets_of(array)) storage.poke(array, offset, {.poison = true});
    }
  }

  void upload(std::span<const Tensor> inputs) {
    const std::vector<Array> arrays = with_role(BufferRole::kInput);
    if (arrays.size() != inputs.size()) {
      fail<InputError>("the plan has {} inputs, but {} are given", arrays.size(), inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) upload(arrays[i], inputs[i]);
  }

  void run(const kir::Kernel& kernel) {
    const int64_t ctas = plan_.evaluate(kernel.ctas, sizes_);
    if (ctas == 0) return;
    Launch launch{
        plan_, kernel, sizes_, arrays_, storages_, ctas, {kernel.cluster, kernel.threads}};
    try {
      run_kernel(launch);
    } catch (const SimulationError& error) {
      report(error.fault(), "{}: {}", kernel.name, error.what());
    }
  }

  std::vector<Tensor> download() const {
    return map_to_vector(with_role(BufferRole::kOutput), [&](auto& one) { return download(one); });
  }

 private:
  void upload(const Array& array, const Tensor& tensor) {
    if (tensor.type != array.memory->type || tensor.shape != shape_of(array)) {
      fail<InputError>("{} is {}[{}], but the tensor given for it is {}[{}]", array.memory->name,
                       to_string(array.memory->type), join(shape_of(array), ", "),
                       to_string(tensor.type), join(tensor.shape, ", "));
    }
    int64_t position = 0;
    for (const int64_t offset : offsets_of(array)) {
      storages_[array.slot].poke(array, offset, {tensor.get(position++).bits});
    }
  }

  Tensor download(const Array& array) const {
    Tensor tensor = Tensor::zeros(array.memory->type, written_shape(array));
    const int64_t elements = tensor.elements();
    int64_t position = 0;
    for (const int64_t offset : offsets_of(array)) {
      const Value value = storages_[array.slot].peek(array, offset);
      if (position < elements) {
        if (value.poison) report(Fault::kPoison, "{} is never written", array.element_name(offset));
        tensor.set(position++, {tensor.type, value.bits});
      } else if (!value.poison) {
        report(Fault::kOutOfBounds, "{} is written, beyond the rows that are counted",
               array.element_name(offset));
      }
    }
    return tensor;
  }

  std::vector<int64_t> written_shape(const Array& array) const {
    std::vector<int64_t> shape = shape_of(array);
    if (const kir::Memory& count = plan_.globals[array.slot].row_count) {
      const Tensor rows = download(*std::ranges::find(arrays_, count, &Array::memory));
      shape.front() = std::clamp<int64_t>(rows.get(0).as_int(), 0, shape.front());
    }
    return shape;
  }

  std::vector<Array> with_role(BufferRole role) const {
    std::vector<Array> arrays = arrays_;
    std::erase_if(arrays,
                  [&](const Array& array) { return plan_.globals[array.slot].role != role; });
    return arrays;
  }

  std::vector<int64_t> shape_of(const Array& array) const {
    return map_to_vector(plan_.globals[array.slot].shape,
                         [&](auto& extent) { return plan_.evaluate(extent, sizes_); });
  }

  /// Where the tensor's elements lie, in row-major order.
  std::vector<int64_t> offsets_of(const Array& array) const {
    if (array.elements == 0) return {};
    const std::vector<int64_t> shape = shape_of(array);
    std::vector<int64_t> offsets{0};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t stride = plan_.evaluate(plan_.globals[array.slot].strides[axis], sizes_);
      for (const int64_t outer : std::exchange(offsets, {})) {
        for (int64_t at = 0; at < shape[axis]; ++at) offsets.push_back(outer + (at * stride));
      }
    }
    return offsets;
  }

  const kir::Plan& plan_;
  std::span<const int64_t> sizes_;
  std::vector<Array> arrays_;
  std::vector<Storage> storages_;
};

}  // namespace
}  // namespace simulator

std::vector<Tensor> simulate(const kir::Plan& plan, std::span<const Tensor> inputs,
                             std::span<const int64_t> sizes) {
  simulator::require_sizes_fit(plan, sizes);
  simulator::Device device(plan, sizes);
  device.upload(inputs);
  for (const kir::Kernel& kernel : plan.kernels) device.run(kernel);
  return device.download();
}

}  // namespace tilewright
