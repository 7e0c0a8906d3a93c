// Launching on arrays, through DLPack: for tilewright/_kernel.py, and for compiled graphs.

#include "python/native/launching.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <memory_resource>
#include <utility>

#include "python/native/crossing.h"
#include "runtime/arguments.h"
#include "runtime/cpu_runner.h"
#include "runtime/device.h"
#include "runtime/dlpack.h"
#include "runtime/gpu.h"
#include "search/api/kernel.h"
#include "search/api/load.h"
#include "support/error.h"

namespace tilewright::python {
namespace {

/// DLManagedTensorVersioned, which headers before DLPack 1.0 lack.
struct VersionedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  DLTensor tensor;
};

/// DLPackExchangeAPI, which headers before DLPack 1.2 lack, up to the function that is of use here.
struct ExchangeApi {
  std::uint32_t major;
  std::uint32_t minor;
  const ExchangeApi* previous;
  void (*allocate)();
  void (*to_managed)();
  void (*from_managed)();
  /// Null if the producer has none. It fails by raising an exception in Python.
  int (*view)(void* array, DLTensor* tensor);
};

/// Each is a DLPack capsule, or an array whose class has DLPack's C exchange API.
using Arrays = nb::typed<nb::list, nb::object>;

/// It stays with its owner, which frees it.
struct Borrowed {
  DLTensor dl_tensor;
  std::uint64_t flags = 0;
};

template <typename Content>
const Content* content_of(nb::handle capsule, const char* name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<const Content*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

Borrowed borrow_from_capsule(nb::handle capsule) {
  if (const auto* old = content_of<DLManagedTensor>(capsule, "dltensor")) return {old->dl_tensor};
  const auto* versioned = content_of<VersionedTensor>(capsule, "dltensor_versioned");
  if (versioned == nullptr || versioned->major != 1) {
    fail<InputError>("an array's __dlpack__ gave no capsule of DLPack 0 or 1");
  }
  return {versioned->tensor, versioned->flags};
}

/// Null unless the array's class has one that can view it.
const ExchangeApi* exchange_api_of(nb::handle array) {
  if (PyCapsule_CheckExact(array.ptr())) return nullptr;
  static const nb::handle attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const auto* api = content_of<ExchangeApi>(nb::getattr(array.type(), attribute, nb::none()),
                                            "dlpack_exchange_api");
  while (api != nullptr && api->major != 1) api = api->previous;
  return api != nullptr && api->view != nullptr ? api : nullptr;
}

Borrowed borrow_tensor(nb::handle array, std::string_view name) {
  const ExchangeApi* api = exchange_api_of(array);
  if (api == nullptr) return borrow_from_capsule(array);
  DLTensor tensor;
  if (api->view(array.ptr(), &tensor) == 0) return {tensor};
  // PyTorch goes on with a trace of its own stack.
  const auto cause = nb::cast<std::string>(nb::str(nb::python_error().value()));
  fail<InputError>("'{}' cannot be passed: {}", name, cause.substr(0, cause.find('\n')));
}

std::byte* first_byte_of(const DLTensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

/// True of any two that have no elements.
bool is_same_memory(nb::handle first, nb::handle second, std::string_view name) {
  const DLTensor one = borrow_tensor(first, name).dl_tensor;
  return first_byte_of(one) == first_byte_of(borrow_tensor(second, name).dl_tensor) ||
         std::count(one.shape, one.shape + one.ndim, 0) > 0;
}

detail::Described description_of(const DLTensor& tensor) {
  return {tensor.device.device_type,
          tensor.device.device_id,
          tensor.dtype.code,
          tensor.dtype.bits,
          tensor.dtype.lanes,
          tensor.ndim,
          tensor.shape,
          tensor.strides};
}

/// The name of the constant at that position among them, or of the tensor among the others.
const std::string& name_at(const kir::Plan& plan, size_t position, bool is_constant) {
  for (const kir::Global& global : tensors_of(plan)) {
    if (global.is_constant == is_constant && position-- == 0) return global.memory->name;
  }
  fail<InputError>("the kernel got more arrays than it has");
}

/// Each output's type, shape and strides, and the elements from its first to its last.
using Integers = nb::typed<nb::tuple, int64_t, nb::ellipsis>;
using OutputLayout = std::tuple<std::string_view, Integers, Integers, int64_t>;

/// The `inputs` leave out the constants.
std::vector<OutputLayout> output_layouts(const Kernel& kernel, const Arrays& inputs,
                                         std::vector<int64_t> sizes) {
  const kir::Plan& plan = plan_of(kernel);
  if (sizes.empty() && !plan.sizes.empty()) {
    std::vector<detail::Described> described(tensors_of(plan).size());
    std::vector<const detail::Described*> pointers(described.size());
    for (size_t i = 0, given = 0; i < described.size() && given < inputs.size(); ++i) {
      if (plan.globals[i].is_constant) continue;
      described[i] =
          description_of(borrow_tensor(inputs[given++], plan.globals[i].memory->name).dl_tensor);
      pointers[i] = &described[i];
    }
    sizes.resize(plan.sizes.size());
    read_sizes(plan, pointers, sizes);
  }
  check_sizes(plan, sizes);

  const auto values_of = [&](const std::vector<kir::Expr>& exprs) {
    nb::list values;
    for (const kir::Expr& expr : exprs) values.append(plan.evaluate(expr, sizes));
    return Integers(nb::tuple(values));
  };
  std::vector<OutputLayout> layouts;
  for (const kir::Global& global : plan.globals) {
    if (global.role != BufferRole::kOutput) continue;
    layouts.emplace_back(to_string(global.memory->type), values_of(global.shape),
                         values_of(global.strides), plan.span(global, sizes));
  }
  return layouts;
}

/// With room to align it, since no framework promises as much as a launch needs.
int64_t unaligned_workspace_bytes(const Kernel& kernel) {
  const auto bytes = static_cast<int64_t>(kernel.workspace_bytes());
  return bytes == 0 ? 0 : bytes + kWorkspaceAlignment - 1;
}

void* aligned_workspace(const DLTensor& tensor) {
  std::byte* start = first_byte_of(tensor);
  return start + (-std::bit_cast<std::uintptr_t>(start) % kWorkspaceAlignment);
}

void* checked_workspace(const Kernel& kernel, nb::handle array, const DLDevice& device) {
  const auto [tensor, flags] = borrow_tensor(array, "workspace");
  const int64_t needed = unaligned_workspace_bytes(kernel);
  const bool is_flat = tensor.ndim == 1 && (tensor.strides == nullptr || tensor.strides[0] == 1);
  if ((flags & kDlpackReadOnly) != 0 || !is_flat ||
      tensor.shape[0] * tensor.dtype.bits / 8 < needed) {
    fail<InputError>("the workspace must be a writable, flat array of at least {} bytes", needed);
  }
  if (tensor.device.device_type != device.device_type ||
      tensor.device.device_id != device.device_id) {
    fail<InputError>("the workspace must be on the device of the outputs");
  }
  return aligned_workspace(tensor);
}

/// Where a kernel's constants lie, once they are prepared.
struct Prepared {
  void* address = nullptr;
  /// The bytes before that in the array that holds them, which its owner keeps alive.
  int64_t offset = 0;
  DLDevice device{kDLCPU, 0};
  /// Set if there is no such array.
  std::shared_ptr<DeviceMemory> own;
};

/// Nothing if the kernel needs no preparing. Else as `unaligned_workspace_bytes`.
std::optional<int64_t> unaligned_prepared_bytes(const Kernel& kernel) {
  const auto bytes = static_cast<int64_t>(kernel.prepared_bytes());
  if (bytes == 0 && std::ranges::none_of(plan_of(kernel).globals, &kir::Global::is_constant)) {
    return std::nullopt;
  }
  return bytes + kWorkspaceAlignment - 1;
}

/// At the first aligned address of a flat array of bytes.
Prepared prepared_in(const Kernel& kernel, nb::handle array) {
  const DLTensor tensor = borrow_tensor(array, "prepared").dl_tensor;
  auto* first = static_cast<std::byte*>(aligned_workspace(tensor));
  const int64_t offset = first - first_byte_of(tensor);
  if (tensor.ndim != 1 || std::cmp_less(tensor.shape[0] - offset, kernel.prepared_bytes())) {
    fail<InputError>("the prepared constants need {} bytes, at a multiple of {}",
                     kernel.prepared_bytes(), kWorkspaceAlignment);
  }
  if (is_cpu(plan_of(kernel).arch) != (tensor.device.device_type == kDLCPU)) {
    fail<InputError>("the kernel is for {}, but its constants are on {}",
                     arch_name(plan_of(kernel).arch),
                     tensor.device.device_type == kDLCPU ? "the CPU" : "another kind of device");
  }
  return {first, offset, tensor.device};
}

/// For constants whose framework cannot allocate. `near` is the device of one of them.
Prepared allocate_prepared(const Kernel& kernel, const DLDevice& near) {
  const auto bytes = static_cast<int64_t>(kernel.prepared_bytes());
  Prepared prepared;
  if (is_cpu(plan_of(kernel).arch)) {
    prepared.own = std::make_shared<DeviceMemory>(bytes);
  } else {
    const int gpu = near.device_type == kDLCUDA ? near.device_id : current_gpu().value_or(0);
    prepared.device = {kDLCUDA, gpu};
    prepared.own = std::make_shared<DeviceMemory>(Context(gpu), bytes);
  }
  prepared.address = prepared.own->data();
  return prepared;
}

/// `threads` is the most that a CPU's kernel may use, or 0.
Prepared prepare_arrays(const Kernel& kernel, const Arrays& constants, nb::handle memory,
                        std::uintptr_t stream, bool waits, int threads) {
  std::vector<Argument> arguments;
  DLDevice device{kDLCPU, 0};
  for (const nb::handle array : constants) {
    const Borrowed borrowed =
        borrow_tensor(array, name_at(plan_of(kernel), arguments.size(), true));
    arguments.emplace_back(borrowed);
    device = borrowed.dl_tensor.device;
  }
  Prepared prepared =
      memory.is_none() ? allocate_prepared(kernel, device) : prepared_in(kernel, memory);

  const Unlocked unlocked;
  const ThreadLimit limit(threads);
  kernel.prepare(arguments, prepared.address, std::bit_cast<void*>(stream));
  if (waits) wait_for(kernel, std::bit_cast<void*>(stream));
  return prepared;
}

/// The `arrays` leave out the constants.
void launch_on_arrays(const Kernel& kernel, const Arrays& arrays, std::vector<int64_t> sizes,
                      const Prepared* prepared, nb::handle workspace, std::uintptr_t stream,
                      bool waits, int threads) {
  const kir::Plan& plan = plan_of(kernel);
  LaunchOptions options{.sizes = std::move(sizes), .stream = std::bit_cast<void*>(stream)};
  std::vector<Argument> arguments;
  arguments.reserve(arrays.size());
  DLDevice device_of_outputs{kDLCPU, 0};
  for (const nb::handle array : arrays) {
    const Borrowed borrowed = borrow_tensor(array, name_at(plan, arguments.size(), false));
    arguments.emplace_back(borrowed);
    device_of_outputs = borrowed.dl_tensor.device;
  }
  if (!workspace.is_none() && kernel.workspace_bytes() > 0) {
    options.workspace = checked_workspace(kernel, workspace, device_of_outputs);
  }
  if (prepared != nullptr) {
    const auto [kind, ordinal] = prepared->device;
    if (kind == kDLCUDA && device_of_outputs.device_type == kDLCUDA &&
        ordinal != device_of_outputs.device_id) {
      fail<InputError>("the constants are on cuda:{}, but the outputs on cuda:{}", ordinal,
                       device_of_outputs.device_id);
    }
    options.prepared = prepared->address;
  }

  const Unlocked unlocked;
  const ThreadLimit limit(threads);
  kernel(arguments, options);
  if (waits) wait_for(kernel, options.stream);
}

/// A kernel as a compiled graph calls it. The graph answers for the tensors' types, shapes, strides
/// and device, and that no output overlaps another tensor; so only their addresses are read.
class Launcher {
 public:
  /// The tensors will be on the GPU of that ordinal, or else on the CPU, where a launch uses at
  /// most `threads()` threads. The graph has a workspace of so many bytes.
  Launcher(Kernel kernel, std::optional<int> gpu, int64_t workspace_bytes, nb::object threads)
      : kernel_(std::move(kernel)),
        has_prepared_(unaligned_prepared_bytes(kernel_).has_value()),
        has_workspace_(workspace_bytes > 0),
        threads_(std::move(threads)) {
    if (is_cpu(plan_of(kernel_).arch) == gpu.has_value()) {
      fail<InputError>("the kernel is for {}, but its tensors are on {}",
                       arch_name(plan_of(kernel_).arch), gpu ? "a GPU" : "the CPU");
    }
    if (workspace_bytes < unaligned_workspace_bytes(kernel_)) {
      fail<InputError>("the kernel needs a workspace of {} bytes, but the compiled graph has {}",
                       unaligned_workspace_bytes(kernel_), workspace_bytes);
    }
    if (gpu) context_.emplace(*gpu);
    for (const kir::Global& global : tensors_of(plan_of(kernel_))) {
      if (global.is_constant) continue;
      names_.push_back(global.memory->name);
      if (global.role == BufferRole::kInput) ++inputs_;
    }
  }

  /// Takes the inputs but for the constants, the prepared memory if the kernel has any, the
  /// outputs, the workspace if the graph has one, the sizes and the stream.
  void operator()(const nb::args& given) const {
    std::array<std::byte, 512> stack;
    std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
    std::pmr::vector<void*> addresses(names_.size(), &arena);
    std::pmr::vector<int64_t> sizes(plan_of(kernel_).sizes.size(), &arena);
    const size_t count =
        addresses.size() + (has_prepared_ ? 1 : 0) + (has_workspace_ ? 1 : 0) + sizes.size() + 1;
    if (given.size() != count) {
      fail<InputError>("the launcher takes {} arguments, but got {}", count, given.size());
    }

    size_t next = 0;
    const auto take = [&](std::string_view name) {
      return first_byte_of(borrow_tensor(given[next++], name).dl_tensor);
    };
    Arguments arguments{addresses, sizes};
    for (size_t i = 0; i < addresses.size(); ++i) {
      if (has_prepared_ && i == inputs_) arguments.prepared = take("prepared");
      addresses[i] = take(names_[i]);
    }
    if (has_workspace_) {
      arguments.workspace = aligned_workspace(borrow_tensor(given[next++], "workspace").dl_tensor);
    }
    for (int64_t& size : sizes) size = nb::cast<int64_t>(given[next++]);
    arguments.stream = std::bit_cast<CUstream_st*>(nb::cast<std::uintptr_t>(given[next]));

    const ThreadLimit limit(context_ ? 0 : nb::cast<int>(threads_()));
    const Unlocked unlocked;
    // A thread of PyTorch's autograd engine may have no context, and the kernel may have been
    // loaded on another GPU than that of the tensors.
    std::optional<ContextScope> scope;
    if (context_) scope.emplace(context_->unless_one_is_current());
    launch_disjoint(kernel_, arguments);
  }

 private:
  Kernel kernel_;
  /// Of the tensors that a launch takes, of which so many are inputs.
  std::vector<std::string> names_;
  size_t inputs_ = 0;
  bool has_prepared_;
  bool has_workspace_;
  nb::object threads_;
  std::optional<Context> context_;
};

}  // namespace

DLTensor view_of(nb::handle array, std::string_view name) {
  return borrow_tensor(array, name).dl_tensor;
}

void bind_launching(nb::module_& module, nb::class_<Kernel>& kernel) {
  nb::class_<Prepared>(module, "Prepared").def_ro("offset", &Prepared::offset);
  kernel.def("workspace_bytes", unaligned_workspace_bytes)
      .def("prepared_bytes", &Kernel::prepared_bytes)
      .def("room_to_prepare", unaligned_prepared_bytes)
      .def("prepare", prepare_arrays, "constants"_a, "memory"_a.none(), "stream"_a, "waits"_a,
           "threads"_a)
      .def("prepared_in", prepared_in, "memory"_a)
      .def("output_layouts", output_layouts, "inputs"_a, "sizes"_a)
      .def("launch", launch_on_arrays, "arrays"_a, "sizes"_a, "prepared"_a.none(),
           "workspace"_a.none(), "stream"_a, "waits"_a, "threads"_a)
      .def(
          "launcher",
          [](const Kernel& self, std::optional<int> gpu, int64_t workspace_bytes,
             nb::object threads) {
            return nb::cpp_function(
                [launcher = Launcher(self, gpu, workspace_bytes, std::move(threads))](
                    const nb::args& arguments) { launcher(arguments); });
          },
          "gpu"_a.none(), "workspace_bytes"_a, "threads"_a);
  module.def("is_same_memory", is_same_memory, "first"_a, "second"_a, "name"_a);
}

}  // namespace tilewright::python
