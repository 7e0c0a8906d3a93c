#include "search/api/kernel.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <utility>

#include "frontend/workload.h"
#include "runtime/device.h"
#include "runtime/dlpack.h"
#include "runtime/executable.h"
#include "search/api/aliasing.h"
#include "search/api/load.h"
#include "search/evolve/builder_pool.h"
#include "search/evolve/default_schedule.h"
#include "search/measure/verify.h"
#include "support/parallel.h"

namespace tilewright {

struct Kernel::Impl {
  explicit Impl(Loaded compiled)
      : loaded(std::move(compiled)),
        overlaps(loaded.largest().schedule.workload()),
        device(find_device(state_of(loaded.largest().schedule).target)) {
    for (const auto& [candidate, serves] : loaded.parts) {
      workspace_bytes = std::max(workspace_bytes, tilewright::workspace_bytes(candidate.plan));
      // Now rather than at the first launch, which may be under a graph's capture.
      if (device) executables.push_back(load_executable(*device, candidate.plan, candidate.binary));
    }
  }

  /// Throws InputError for sizes outside the workload's ranges.
  size_t part_for(std::span<const int64_t> sizes) const {
    check_sizes(loaded.largest().plan, sizes);
    return loaded.part_for(sizes);
  }

  /// With no sizes, the one for the largest.
  const Candidate& serving(std::span<const int64_t> sizes) const {
    return sizes.empty() ? loaded.largest() : loaded.parts[part_for(sizes)].candidate;
  }

  /// The ordinal of the GPU that a launch from this thread runs on; nothing for the CPU.
  std::optional<int> launching_gpu() const {
    if (is_cpu(loaded.largest().plan.arch)) return std::nullopt;
    return current_gpu().value_or(device ? device->device.value() : 0);
  }

  [[noreturn]] void fail_for_want_of_device() const {
    fail<InputError>("this kernel is for {}, which nothing in this machine runs",
                     state_of(loaded.largest().schedule).target.arch_name());
  }

  void launch(size_t part, Arguments arguments) const {
    if (!device) fail_for_want_of_device();
    arguments.shares_with_capture = true;
    executables[part]->launch(arguments);
  }

  Loaded loaded;
  AliasingRule overlaps;
  int64_t workspace_bytes = 0;
  /// Unset, and there are no executables, if no device here has the kernel's architecture.
  std::optional<Target> device;
  /// One for each part.
  std::vector<std::unique_ptr<Executable>> executables;
};

namespace {

Kernel make_kernel(Loaded loaded) {
  return detail::Internals::make<Kernel>(std::make_shared<const Kernel::Impl>(std::move(loaded)));
}

}  // namespace

Origin Kernel::origin() const { return impl_->loaded.origin; }
std::size_t Kernel::workspace_bytes() const { return impl_->workspace_bytes; }

const Schedule& Kernel::schedule(const std::vector<std::int64_t>& sizes) const {
  return impl_->serving(sizes).schedule;
}

const std::string& Kernel::source(const std::vector<std::int64_t>& sizes) const {
  return impl_->serving(sizes).source;
}

void Kernel::operator()(std::span<const Argument> tensors, const LaunchOptions& options) const {
  const Impl& self = *impl_;
  // Every part has the same tensors and sizes.
  const kir::Plan& whole = self.loaded.largest().plan;
  check_tensor_count(whole, tensors.size());

  std::array<std::byte, 1024> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<void*> addresses(tensors.size(), &arena);
  std::pmr::vector<const detail::Described*> descriptions(tensors.size(), &arena);
  std::pmr::vector<int64_t> sizes(options.sizes.begin(), options.sizes.end(), &arena);
  bool is_described = false;
  for (size_t i = 0; i < tensors.size(); ++i) {
    addresses[i] = const_cast<void*>(tensors[i].address_);
    if (!tensors[i].described_) continue;
    descriptions[i] = &*tensors[i].described_;
    is_described = true;
  }
  if (is_described && sizes.empty()) {
    sizes.resize(whole.sizes.size());
    read_sizes(whole, descriptions, sizes);
  }

  const size_t part = self.part_for(sizes);
  const kir::Plan& plan = self.loaded.parts[part].candidate.plan;
  if (is_described) check_descriptions(plan, descriptions, sizes, self.launching_gpu());
  const Arguments arguments{addresses, sizes, options.workspace,
                            static_cast<CUstream_st*>(options.stream)};
  check_arguments(plan, arguments);
  self.overlaps.check(plan, addresses, sizes, options.workspace, self.workspace_bytes);
  self.launch(part, arguments);
}

void launch_disjoint(const Kernel& kernel, const Arguments& arguments) {
  const Kernel::Impl& impl = detail::Internals::impl(kernel);
  impl.launch(impl.part_for(arguments.sizes), arguments);
}

SavedKernel save_kernel(const Kernel& kernel) {
  const Loaded& loaded = detail::Internals::impl(kernel).loaded;
  SavedKernel saved{.axis = loaded.axis, .origin = loaded.origin};
  for (const auto& [candidate, serves] : loaded.parts) {
    saved.parts.push_back({candidate.schedule.to_json(), serves});
  }
  return saved;
}

Kernel restore_kernel(const SavedKernel& saved) {
  std::vector<std::optional<Candidate>> built(saved.parts.size());
  in_parallel(built.size(), compile_threads(), [&](size_t i) {
    compile(built[i].emplace(make_candidate(Schedule::from_json(saved.parts[i].trace))));
  });
  Loaded loaded{.axis = saved.axis, .origin = saved.origin};
  for (size_t i = 0; i < built.size(); ++i) {
    loaded.parts.push_back({std::move(built[i]).value(), saved.parts[i].serves});
  }
  const auto ranged = [&] { return loaded.largest().plan.sizes.size(); };
  if (built.empty() || (built.size() > 1 && saved.axis >= ranged())) {
    fail<InputError>("the saved kernel is damaged");
  }
  return make_kernel(std::move(loaded));
}

const kir::Plan& plan_of(const Kernel& kernel) {
  return detail::Internals::impl(kernel).loaded.largest().plan;
}

void wait_for(const Kernel& kernel, void* stream) {
  const auto& executables = detail::Internals::impl(kernel).executables;
  if (!executables.empty()) executables.front()->wait_for(static_cast<CUstream_st*>(stream));
}

Kernel load(const Workload& workload, const Store& store, std::string_view target, Trust trust) {
  return make_kernel(load_best(design_space(workload, resolve_target(target)), store, trust));
}

std::optional<Kernel> load_tuned(const Workload& workload, const Store& store,
                                 std::string_view target, Trust trust) {
  auto loaded = load_cover(space_without_rules(workload, resolve_target(target)), store, trust);
  return loaded ? std::optional(make_kernel(std::move(*loaded))) : std::nullopt;
}

Kernel load(const Workload& workload, const Database& database, const LoadOptions& options) {
  return load(workload, store_of(database), options.target, Trust::kAnyCode);
}

Kernel build(Schedule schedule) {
  for (const Postproc& postproc : default_postprocs()) postproc(schedule);
  Candidate candidate = make_candidate(std::move(schedule));
  compile(candidate);
  return make_kernel(Loaded::of(std::move(candidate), Origin::kGiven));
}

Kernel sample(const Workload& workload, const SampleOptions& options) {
  const DesignSpace space = design_space(workload, resolve_target(options.target),
                                         options.intrinsics, options.extensions);
  return make_kernel(Loaded::of(sample_candidate(space, options.seed), Origin::kGiven));
}

CheckResult check(const Kernel& kernel, const CheckOptions& options) {
  const Kernel::Impl& impl = detail::Internals::impl(kernel);
  const Candidate& candidate = impl.serving(options.sizes);
  std::unique_ptr<Measurer> measurer;
  if (!options.simulate) {
    if (!impl.device) impl.fail_for_want_of_device();
    measurer = make_measurer(*impl.device);
  }
  const Measurement measured =
      options.sizes.empty()
          ? impl.loaded.verify(measurer.get())
          : verify(candidate, candidate.schedule.workload(), options.sizes, measurer.get());
  if (measured.status != Status::kRight) return {.failure = measured.message};
  if (!measured.timing) return {};
  return {.microseconds = measured.timing->microseconds};
}

bool has_gpu() { return gpu_count() > 0; }

}  // namespace tilewright
