#include "runtime/device_tensor.h"

#include <algorithm>
#include <numeric>

#include "support/text.h"

namespace tilewright {
namespace {

/// As Placement::for_each_run, for `count` elements from a row-major position on.
template <typename Visit>
void for_each_run_from(const Placement& placement, int64_t first, int64_t count,
                       const Visit& visit) {
  const Placement simplest = placement.merged();
  const int64_t width = byte_size(placement.type);
  const int64_t run = simplest.strides.back() == 1 ? simplest.shape.back() : 1;
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(run - ((first + done) % run), count - done);
    visit(done * width, simplest.byte_offset(first + done), length * width);
    done += length;
  }
}

}  // namespace

std::vector<Placement> Placement::of(const kir::Plan& plan, BufferRole role,
                                     std::span<const int64_t> sizes) {
  std::vector<Placement> placements;
  for (const kir::Global& global : plan.globals) {
    if (global.role != role) continue;
    Placement placement{.name = global.memory->name, .type = global.memory->type};
    for (size_t axis = 0; axis < global.shape.size(); ++axis) {
      placement.shape.push_back(plan.evaluate(global.shape[axis], sizes));
      placement.strides.push_back(plan.evaluate(global.strides[axis], sizes));
    }
    placements.push_back(std::move(placement));
  }
  return placements;
}

Placement Placement::flat(std::string name, DType type, int64_t elements) {
  return {std::move(name), type, {elements}, {1}};
}

int64_t Placement::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, checked_mul);
}

int64_t Placement::bytes() const {
  return elements() == 0 ? 0 : byte_offset(elements() - 1) + byte_size(type);
}

int64_t Placement::byte_offset(int64_t position) const {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    offset += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return offset * byte_size(type);
}

Placement Placement::merged() const {
  Placement result{.name = name, .type = type};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == shape[axis] * strides[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result.shape.empty() ? flat(name, type, 1) : result;
}

void Placement::for_each_run(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
  for_each_run_from(*this, 0, elements(), visit);
}

Placement Placement::transposed() const {
  return {name, type, {shape.rbegin(), shape.rend()}, {strides.rbegin(), strides.rend()}};
}

void Placement::scatter(int64_t position, std::span<const std::byte> elements,
                        std::byte* first) const {
  for_each_run_from(*this, position, std::ssize(elements) / byte_size(type),
                    [&](int64_t dense, int64_t placed, int64_t bytes) {
                      std::copy_n(&elements[dense], bytes, first + placed);
                    });
}

void Placement::gather(int64_t position, std::span<std::byte> elements,
                       const std::byte* first) const {
  for_each_run_from(*this, position, std::ssize(elements) / byte_size(type),
                    [&](int64_t dense, int64_t placed, int64_t bytes) {
                      std::copy_n(first + placed, bytes, &elements[dense]);
                    });
}

std::vector<Placement> written_outputs(const Device& device, const kir::Plan& plan,
                                       std::span<void* const> tensors,
                                       std::span<const int64_t> sizes) {
  std::vector<Placement> outputs = Placement::of(plan, BufferRole::kOutput, sizes);
  const size_t inputs = tensors.size() - outputs.size();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const kir::Memory& count = plan.globals[inputs + i].row_count;
    if (!count) continue;
    const auto counter = std::ranges::find(plan.globals, count, &kir::Global::memory);
    int64_t rows = 0;
    device.download(std::as_writable_bytes(std::span(&rows, 1)),
                    static_cast<const std::byte*>(tensors[counter - plan.globals.begin()]));
    outputs[i].shape.front() = std::clamp<int64_t>(rows, 0, outputs[i].shape.front());
  }
  return outputs;
}

std::string element_name(std::string_view tensor, std::span<const int64_t> shape,
                         int64_t position) {
  std::vector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return fmt::format("{}[{}]", tensor, join(coordinates, ", "));
}

DeviceTensor::DeviceTensor(const Device& device, Placement placement)
    : device_(&device),
      placement_(std::move(placement)),
      memory_(device.allocate(round_up(placement_.bytes(), 16) + (2 * kGuardBytes))) {}

void DeviceTensor::poison(std::byte value) const {
  device_->fill(memory_.data(), memory_.size(), value);
}

void DeviceTensor::upload(const Tensor& tensor) const {
  ensure(tensor.type == placement_.type && tensor.shape == placement_.shape,
         "an uploaded tensor has the type and shape of its place");
  write([&](std::byte* first) { placement_.scatter(0, tensor.data, first); });
}

void DeviceTensor::write(const std::function<void(std::byte*)>& fill) const {
  if (device_->target().is_cpu()) {
    poison(kPoisons[0]);
    return fill(data());
  }
  std::vector<std::byte> image(memory_.size(), kPoisons[0]);
  fill(&image[kGuardBytes]);
  device_->upload(memory_.data(), image);
}

void DeviceTensor::read(const std::function<void(const std::byte*)>& look) const {
  if (device_->target().is_cpu()) return look(data());
  std::vector<std::byte> image(memory_.size());
  device_->download(image, memory_.data());
  look(&image[kGuardBytes]);
}

int64_t DeviceTensor::count_strays(const std::byte* first, const Placement& written,
                                   std::byte poison) const {
  const auto changed = [&](int64_t begin, int64_t bytes) {
    return bytes - std::count(first + begin, first + begin + bytes, poison);
  };
  const int64_t span = written.bytes();
  int64_t strays =
      changed(-kGuardBytes, kGuardBytes) + changed(span, memory_.size() - kGuardBytes - span);
  if (span > written.elements() * byte_size(written.type)) {
    strays += changed(0, span);
    written.for_each_run([&](int64_t /*dense*/, int64_t placed, int64_t bytes) {
      strays -= changed(placed, bytes);
    });
  }
  return strays;
}

DeviceTensor::Contents DeviceTensor::download(std::byte poison) const {
  Contents contents{Tensor::zeros(placement_.type, placement_.shape)};
  read([&](const std::byte* first) {
    placement_.gather(0, contents.tensor.data, first);
    contents.stray_bytes = count_strays(first, placement_, poison);
  });
  return contents;
}

std::string DeviceTensor::describe_strays(int64_t bytes) const {
  return fmt::format("the kernel wrote {} bytes outside {}", bytes, placement_.name);
}

}  // namespace tilewright
