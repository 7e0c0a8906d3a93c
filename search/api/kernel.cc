#include "search/api/kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>
#include <utility>

#include "frontend/workload.h"
#include "runtime/device.h"
#include "runtime/dlpack.h"
#include "runtime/executable.h"
#include "runtime/preparation.h"
#include "search/api/aliasing.h"
#include "search/api/load.h"
#include "search/evolve/builder_pool.h"
#include "search/evolve/default_schedule.h"
#include "search/measure/verify.h"
#include "support/map_to_vector.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tilewright {

struct Kernel::Impl {
  explicit Impl(Loaded compiled)
      : loaded(std::move(compiled)),
        overlaps(loaded.largest().schedule.workload()),
        device(find_device(state_of(loaded.largest().schedule).target)),
        prepared(map_to_vector(loaded.parts,
                               [](const Loaded::Part& part) { return &part.candidate.plan; })) {
    const std::span<const kir::Global> tensors = tensors_of(loaded.largest().plan);
    for (size_t i = 0; i < tensors.size(); ++i)
      (tensors[i].is_constant ? constants : passed).push_back(i);
    for (const auto& [candidate, serves] : loaded.parts) {
      workspace_bytes = std::max(workspace_bytes, launch_workspace_bytes(candidate.plan));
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

  /// Throws InputError, listing them, unless there is one for each of these positions.
  void check_count(std::span<const size_t> positions, size_t count, std::string_view what) const {
    if (count == positions.size()) return;
    const auto name = [&](size_t i) { return loaded.largest().plan.globals[i].memory->name; };
    fail<InputError>("expected {} {} ({}), but got {}", positions.size(), what,
                     join(positions, ", ", name), count);
  }

  void check_prepared(const void* memory) const {
    if (prepared.bytes == 0) return;
    if (memory == nullptr) {
      fail<InputError>("this kernel has constants, which `prepare` must put in {} bytes of memory",
                       prepared.bytes);
    }
    if (std::bit_cast<std::uintptr_t>(memory) % kWorkspaceAlignment != 0) {
      fail<InputError>("the prepared memory must be at a multiple of {} bytes, but it is at {}",
                       kWorkspaceAlignment, memory);
    }
  }

  /// Points the constants among all the `tensors` to their copies, and returns the part's launch.
  Arguments launch_of(size_t part, std::span<void*> tensors, Arguments given) const {
    check_prepared(given.prepared);
    auto* memory = static_cast<std::byte*>(given.prepared);
    for (const size_t i : constants) {
      if (prepared.copies[i]) tensors[i] = memory + prepared.copies[i]->offset;
    }
    given.tensors = tensors;
    given.part = PlanPart::kLaunch;
    given.prepared = memory + prepared.regions[part].offset;
    return given;
  }

  void launch(size_t part, Arguments arguments) const {
    if (!device) fail_for_want_of_device();
    arguments.shares_with_capture = true;
    executables[part]->launch(arguments);
  }

  /// The address and the description of each of the plan's tensors. Null for those not given.
  struct Placed {
    std::pmr::vector<void*> addresses;
    std::pmr::vector<const detail::Described*> descriptions;
    bool is_described = false;
  };
  Placed place(std::span<const Argument> given, std::span<const size_t> positions,
               std::pmr::memory_resource* arena) const {
    const size_t count = prepared.copies.size();
    Placed placed{std::pmr::vector<void*>(count, arena),
                  std::pmr::vector<const detail::Described*>(count, arena)};
    for (size_t i = 0; i < given.size(); ++i) {
      placed.addresses[positions[i]] = const_cast<void*>(given[i].address_);
      if (!given[i].described_) continue;
      placed.descriptions[positions[i]] = &*given[i].described_;
      placed.is_described = true;
    }
    return placed;
  }

  Loaded loaded;
  AliasingRule overlaps;
  int64_t workspace_bytes = 0;
  /// Unset, and there are no executables, if no device here has the kernel's architecture.
  std::optional<Target> device;
  PreparedLayout prepared;
  /// The positions among the plan's tensors of the constants, and of the others.
  std::vector<size_t> constants;
  std::vector<size_t> passed;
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

std::size_t Kernel::prepared_bytes() const { return impl_->prepared.bytes; }

const Schedule& Kernel::schedule(const std::vector<std::int64_t>& sizes) const {
  return impl_->serving(sizes).schedule;
}

const std::string& Kernel::source(const std::vector<std::int64_t>& sizes) const {
  return impl_->serving(sizes).source;
}

void Kernel::prepare(std::span<const Argument> constants, void* memory, void* stream) const {
  const Impl& self = *impl_;
  self.check_count(self.constants, constants.size(), "constants");
  self.check_prepared(memory);
  const Impl::Placed placed =
      self.place(constants, self.constants, std::pmr::get_default_resource());
  const kir::Plan& whole = self.loaded.largest().plan;
  const std::vector<int64_t> sizes =
      map_to_vector(whole.sizes, [](const kir::Size& size) { return size.range.min; });
  if (placed.is_described)
    check_descriptions(whole, placed.descriptions, sizes, self.launching_gpu());
  Arguments arguments{.tensors = placed.addresses,
                      .sizes = sizes,
                      .stream = static_cast<CUstream_st*>(stream),
                      .part = PlanPart::kPrepare};
  check_arguments(whole, arguments);
  for (const size_t i : self.constants) {
    const auto bytes = ByteRange::at(placed.addresses[i], largest_bytes(whole, whole.globals[i]));
    if (!bytes.meets(ByteRange::at(memory, self.prepared.bytes))) continue;
    fail<InputError>("{} overlaps the prepared memory", whole.globals[i].memory->name);
  }
  if (!self.device) self.fail_for_want_of_device();

  auto* first = static_cast<std::byte*>(memory);
  for (const size_t i : self.constants) {
    const std::optional<PreparedLayout::Copy>& copy = self.prepared.copies[i];
    if (!copy || copy->bytes == 0) continue;
    self.executables.back()->copy(first + copy->offset, placed.addresses[i], copy->bytes,
                                  arguments.stream);
  }
  for (size_t part = 0; part < self.executables.size(); ++part) {
    if (!self.prepared.regions[part].is_own) continue;
    arguments.prepared = first + self.prepared.regions[part].offset;
    self.launch(part, arguments);
  }
}

void Kernel::operator()(std::span<const Argument> tensors, const LaunchOptions& options) const {
  const Impl& self = *impl_;
  // Every part has the same tensors and sizes.
  const kir::Plan& whole = self.loaded.largest().plan;
  self.check_count(self.passed, tensors.size(), "tensors");

  std::array<std::byte, 1024> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  auto [addresses, descriptions, is_described] = self.place(tensors, self.passed, &arena);
  std::pmr::vector<int64_t> sizes(options.sizes.begin(), options.sizes.end(), &arena);
  if (is_described && sizes.empty()) {
    sizes.resize(whole.sizes.size());
    read_sizes(whole, descriptions, sizes);
  }

  const size_t part = self.part_for(sizes);
  const kir::Plan& plan = self.loaded.parts[part].candidate.plan;
  if (is_described) check_descriptions(plan, descriptions, sizes, self.launching_gpu());
  const Arguments arguments = self.launch_of(part, addresses,
                                             {.sizes = sizes,
                                              .workspace = options.workspace,
                                              .stream = static_cast<CUstream_st*>(options.stream),
                                              .prepared = const_cast<void*>(options.prepared)});
  check_arguments(plan, arguments);
  self.overlaps.check(plan, addresses, sizes,
                      ByteRange::at(options.workspace, self.workspace_bytes),
                      ByteRange::at(options.prepared, self.prepared.bytes));
  self.launch(part, arguments);
}

void launch_disjoint(const Kernel& kernel, const Arguments& arguments) {
  const Kernel::Impl& impl = detail::Internals::impl(kernel);
  const size_t part = impl.part_for(arguments.sizes);
  if (impl.constants.empty() && impl.prepared.bytes == 0) {
    impl.launch(part, arguments);
    return;
  }
  impl.check_count(impl.passed, arguments.tensors.size(), "tensors");
  std::array<std::byte, 512> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  std::pmr::vector<void*> tensors(impl.prepared.copies.size(), &arena);
  for (size_t i = 0; i < impl.passed.size(); ++i) tensors[impl.passed[i]] = arguments.tensors[i];
  impl.launch(part, impl.launch_of(part, tensors, arguments));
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
