// A model's launches, made in one call, for tilewright/_onnx/model.py.

#include <nanobind/stl/tuple.h>

#include <bit>
#include <memory>

#include "python/native/crossing.h"
#include "python/native/launching.h"
#include "runtime/cpu_runner.h"
#include "runtime/device.h"
#include "runtime/gpu.h"
#include "search/api/kernel.h"
#include "search/api/load.h"
#include "support/error.h"

namespace tilewright::python {
namespace {

using Address = std::uintptr_t;

std::byte* bytes_at(Address address) { return std::bit_cast<std::byte*>(address); }

std::unique_ptr<Device> open_device_named(std::string_view name) {
  const Target target = resolve_target(name);
  const std::optional<Target> device = find_device(target);
  if (!device) fail<InputError>("nothing in this machine runs {}", target.arch_name());
  return open_device(*device);
}

/// Kernels that run one after another on one device. Whoever adds them answers for the tensors'
/// types and shapes, and that no output overlaps another tensor of its launch.
class Launches {
 public:
  /// A tensor lies so many bytes after the address that a run has in that slot.
  using Place = std::pair<size_t, int64_t>;

  explicit Launches(std::string_view target) : device_(open_device_named(target)) {
    if (const std::optional<int> ordinal = gpu()) context_.emplace(*ordinal);
  }

  std::optional<int> gpu() const {
    return device_->target().is_cpu() ? std::nullopt : device_->target().device;
  }

  DeviceMemory allocate(int64_t bytes) const { return device_->allocate(bytes); }
  void upload(Address to, Address from, size_t bytes) const {
    if (bytes > 0) device_->upload(bytes_at(to), {bytes_at(from), bytes});
  }
  void download(Address to, Address from, size_t bytes) const {
    if (bytes > 0) device_->download({bytes_at(to), bytes}, bytes_at(from));
  }

  /// `sizes` are positions among those of a run, and the workspace lies in slot 0. The constants
  /// are prepared now, and may then be freed.
  void add(Kernel kernel, std::vector<Place> tensors, std::vector<size_t> sizes, int64_t workspace,
           const std::vector<const DeviceMemory*>& constants) {
    std::vector<Argument> arguments;
    arguments.reserve(constants.size());
    for (const DeviceMemory* constant : constants) arguments.emplace_back(constant->data());
    const Unlocked unlocked;
    const std::optional<ContextScope> scope = enter_context();
    DeviceMemory prepared = allocate(static_cast<int64_t>(kernel.prepared_bytes()));
    kernel.prepare(arguments, prepared.data(), device_->queue());
    device_->synchronize();
    steps_.push_back(
        {std::move(kernel), std::move(tensors), std::move(sizes), workspace, std::move(prepared)});
  }

  /// `threads` is the most that a CPU's kernel may use, or 0.
  void run(const std::vector<Address>& slots, const std::vector<int64_t>& sizes, Address stream,
           bool waits, int threads) const {
    const Unlocked unlocked;
    const ThreadLimit limit(threads);
    const std::optional<ContextScope> scope = enter_context();
    auto* queue = std::bit_cast<CUstream_st*>(stream);
    std::vector<void*> addresses;
    std::vector<int64_t> own_sizes;
    for (const Step& step : steps_) {
      addresses.clear();
      own_sizes.clear();
      for (const auto& [slot, offset] : step.tensors) {
        addresses.push_back(bytes_at(slots.at(slot) + offset));
      }
      for (const size_t position : step.sizes) own_sizes.push_back(sizes.at(position));
      launch_disjoint(step.kernel, {.tensors = addresses,
                                    .sizes = own_sizes,
                                    .workspace = bytes_at(slots.at(0) + step.workspace),
                                    .stream = queue,
                                    .prepared = step.prepared.data()});
    }
    if (waits && !steps_.empty()) wait_for(steps_.back().kernel, queue);
  }

 private:
  struct Step {
    Kernel kernel;
    std::vector<Place> tensors;
    std::vector<size_t> sizes;
    int64_t workspace = 0;
    DeviceMemory prepared;
  };

  std::optional<ContextScope> enter_context() const {
    if (!context_) return std::nullopt;
    return std::optional<ContextScope>(std::in_place, *context_);
  }

  std::unique_ptr<Device> device_;
  std::optional<Context> context_;
  std::vector<Step> steps_;
};

/// Its address, the ordinal of its GPU, DLPack's code and bits for its type, its shape, and whether
/// it is dense and row-major.
using Description =
    std::tuple<Address, std::optional<int>, std::pair<int, int>, std::vector<int64_t>, bool>;

Description describe_array(nb::handle array, std::string_view name) {
  const DLTensor tensor = view_of(array, name);
  const DLDeviceType kind = tensor.device.device_type;
  const bool is_on_gpu = kind == kDLCUDA || kind == kDLCUDAManaged;
  if (!is_on_gpu && kind != kDLCPU && kind != kDLCUDAHost) {
    fail<InputError>("'{}' is neither on the host nor on an NVIDIA GPU", name);
  }
  std::vector<int64_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  bool is_dense = true;
  int64_t elements = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    is_dense &= tensor.strides == nullptr || shape[axis] == 1 || tensor.strides[axis] == elements;
    elements *= shape[axis];
  }
  return {std::bit_cast<Address>(tensor.data) + tensor.byte_offset,
          is_on_gpu ? std::optional(tensor.device.device_id) : std::nullopt,
          {tensor.dtype.code, tensor.dtype.bits * tensor.dtype.lanes},
          shape,
          is_dense || elements == 0};
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<DeviceMemory>(module, "Memory")
      .def_prop_ro("address",
                   [](const DeviceMemory& self) { return std::bit_cast<Address>(self.data()); })
      .def_prop_ro("size", &DeviceMemory::size);
  nb::class_<Launches>(module, "Launches")
      .def(nb::init<std::string_view>(), "target"_a)
      .def_prop_ro("gpu", &Launches::gpu)
      .def("allocate", &Launches::allocate, "size"_a)
      .def("upload", &Launches::upload, "to"_a, "source"_a, "size"_a)
      .def("download", &Launches::download, "to"_a, "source"_a, "size"_a)
      .def("add", &Launches::add, "kernel"_a, "tensors"_a, "sizes"_a, "workspace"_a, "constants"_a)
      .def("run", &Launches::run, "slots"_a, "sizes"_a, "stream"_a, "waits"_a, "threads"_a);
  module.def("describe", describe_array, "array"_a, "name"_a);
}

}  // namespace tilewright::python
