// Launching on DLPack capsules. tilewright/_kernel.py gets those from the frameworks.

#include <dlpack/dlpack.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <bit>

#include "python/native/crossing.h"
#include "runtime/arguments.h"
#include "runtime/cpu_runner.h"
#include "runtime/dlpack.h"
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

using Capsules = nb::typed<nb::list, nb::object>;

/// A capsule is only borrowed, so it stays with its owner and frees its tensor itself.
struct Borrowed {
  DLTensor dl_tensor;
  std::uint64_t flags = 0;
};

Borrowed borrow_tensor(nb::handle capsule) {
  const auto content = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) != 0 ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                       : nullptr;
  };
  if (const auto* old = static_cast<const DLManagedTensor*>(content("dltensor"))) {
    return {old->dl_tensor};
  }
  const auto* versioned = static_cast<const VersionedTensor*>(content("dltensor_versioned"));
  if (versioned == nullptr || versioned->major != 1) {
    fail<InputError>("an array's __dlpack__ gave no capsule of DLPack 0 or 1");
  }
  return {versioned->tensor, versioned->flags};
}

std::byte* first_byte_of(const DLTensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

/// True of any two that have no elements.
bool is_same_memory(nb::handle first, nb::handle second) {
  const DLTensor one = borrow_tensor(first).dl_tensor;
  return first_byte_of(one) == first_byte_of(borrow_tensor(second).dl_tensor) ||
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

std::vector<std::string> names_of(const Kernel& kernel, BufferRole role) {
  std::vector<std::string> names;
  for (const kir::Global& global : plan_of(kernel).globals) {
    if (global.role == role) names.push_back(global.memory->name);
  }
  return names;
}

/// Each output's type, shape and strides, and the elements from its first to its last.
using OutputLayout =
    std::tuple<std::string_view, std::vector<int64_t>, std::vector<int64_t>, int64_t>;

std::vector<OutputLayout> output_layouts(const Kernel& kernel, const Capsules& inputs,
                                         std::vector<int64_t> sizes) {
  const kir::Plan& plan = plan_of(kernel);
  if (sizes.empty() && !plan.sizes.empty()) {
    std::vector<detail::Described> described;
    for (const nb::handle input : inputs) {
      described.push_back(description_of(borrow_tensor(input).dl_tensor));
    }
    std::vector<const detail::Described*> pointers(std::min(described.size(), plan.globals.size()));
    for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = &described[i];
    sizes.resize(plan.sizes.size());
    read_sizes(plan, pointers, sizes);
  }
  check_sizes(plan, sizes);

  const auto values_of = [&](const std::vector<kir::Expr>& exprs) {
    std::vector<int64_t> values(exprs.size());
    std::ranges::transform(exprs, values.begin(),
                           [&](const kir::Expr& expr) { return plan.evaluate(expr, sizes); });
    return values;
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

void* workspace_in(const Kernel& kernel, nb::handle capsule, const DLDevice& device) {
  const auto [tensor, flags] = borrow_tensor(capsule);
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
  std::byte* start = first_byte_of(tensor);
  return start + (-std::bit_cast<std::uintptr_t>(start) % kWorkspaceAlignment);
}

/// `threads` is the most that a CPU's kernel may use, or 0.
void launch_on_capsules(const Kernel& kernel, const Capsules& capsules, std::vector<int64_t> sizes,
                        nb::handle workspace, std::uintptr_t stream, bool waits, int threads) {
  check_tensor_count(plan_of(kernel), capsules.size());
  LaunchOptions options{.sizes = std::move(sizes), .stream = std::bit_cast<void*>(stream)};
  std::vector<Argument> arguments;
  arguments.reserve(capsules.size());
  DLDevice device_of_outputs{kDLCPU, 0};
  for (const nb::handle capsule : capsules) {
    const Borrowed borrowed = borrow_tensor(capsule);
    arguments.emplace_back(borrowed);
    device_of_outputs = borrowed.dl_tensor.device;
  }
  if (!workspace.is_none() && kernel.workspace_bytes() > 0) {
    options.workspace = workspace_in(kernel, workspace, device_of_outputs);
  }

  const Unlocked unlocked;
  const ThreadLimit limit(threads);
  kernel(arguments, options);
  if (waits) wait_for(kernel, options.stream);
}

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::enum_<Origin>(module, "Origin", "Where a kernel's schedule came from.")
      .value("TUNED", Origin::kTuned)
      .value("OTHER_CARD", Origin::kOtherCard)
      .value("DEFAULT", Origin::kDefault)
      .value("GIVEN", Origin::kGiven);

  nb::class_<Kernel>(module, "Kernel")
      .def("origin", &Kernel::origin)
      .def("schedule", &Kernel::schedule, "sizes"_a, nb::rv_policy::copy)
      .def("source", &Kernel::source, "sizes"_a)
      .def("workspace_bytes", unaligned_workspace_bytes)
      .def("inputs", [](const Kernel& self) { return names_of(self, BufferRole::kInput); })
      .def("outputs", [](const Kernel& self) { return names_of(self, BufferRole::kOutput); })
      .def("output_layouts", output_layouts, "inputs"_a, "sizes"_a)
      .def("launch", launch_on_capsules, "capsules"_a, "sizes"_a, "workspace"_a.none(), "stream"_a,
           "waits"_a, "threads"_a)
      .def(
          "check",
          [](const Kernel& self, bool simulate, const std::vector<int64_t>& sizes) {
            CheckResult result = call_library([&] { return check(self, {simulate, sizes}); });
            return std::pair(std::move(result.failure), result.microseconds);
          },
          "simulate"_a, "sizes"_a);

  module.def(
      "build",
      [](Schedule schedule) { return call_library([&] { return build(std::move(schedule)); }); },
      "schedule"_a);
  module.def("is_same_memory", is_same_memory, "first"_a, "second"_a);
  module.def(
      "has_gpu", [] { return call_library(has_gpu); },
      "Whether this machine has a CUDA driver and a GPU.");
}

}  // namespace tilewright::python
