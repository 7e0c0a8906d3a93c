#include "tilewright/kernel.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "frontend/workload.h"
#include "runtime/device.h"
#include "runtime/runner.h"
#include "search/audit.h"
#include "search/load.h"
#include "search/overlap.h"
#include "search/unmeasured.h"

namespace tilewright {

struct Kernel::Impl {
  explicit Impl(Loaded compiled)
      : loaded(std::move(compiled)),
        overlaps(impl_of(loaded.largest().schedule.workload()).program),
        gpu(find_gpu(state_of(loaded.largest().schedule).target)) {
    for (const auto& [candidate, serves] : loaded.parts) {
      workspace_bytes = std::max(workspace_bytes, tilewright::workspace_bytes(candidate.plan));
      // Now rather than at the first launch, which may be under a graph's capture.
      if (gpu)
        runners.emplace_back(Context(gpu->device.value_or(0)), candidate.plan, candidate.binary);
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

  [[noreturn]] void fail_for_want_of_gpu() const {
    fail<InputError>("this kernel is for {}, and this machine has no such GPU",
                     state_of(loaded.largest().schedule).target.arch_name());
  }

  Loaded loaded;
  OverlapRule overlaps;
  int64_t workspace_bytes = 0;
  /// Unset, and there are no runners, if no GPU here has the kernel's architecture.
  std::optional<Target> gpu;
  /// One for each part.
  std::deque<Runner> runners;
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

void Kernel::operator()(const std::vector<Argument>& tensors, const LaunchOptions& options) const {
  std::vector<void*> addresses;
  addresses.reserve(tensors.size());
  for (const Argument& tensor : tensors) addresses.push_back(const_cast<void*>(tensor.address()));
  const Arguments arguments{addresses, options.sizes, options.workspace,
                            static_cast<CUstream_st*>(options.stream)};
  const Impl& self = *impl_;
  const size_t part = self.part_for(options.sizes);
  const kir::Plan& plan = self.loaded.parts[part].candidate.plan;
  check_arguments(plan, arguments);
  self.overlaps.check(plan, addresses, options.sizes, options.workspace, self.workspace_bytes);
  if (!self.gpu) self.fail_for_want_of_gpu();
  self.runners[part].launch(arguments);
}

Kernel load(const Workload& workload, const Database& database, const LoadOptions& options) {
  return make_kernel(
      load_best(design_space(workload, resolve_target(options.target)), store_of(database)));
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
    if (!impl.gpu) impl.fail_for_want_of_gpu();
    measurer = make_measurer(*impl.gpu);
  }
  const Measurement measured = options.sizes.empty()
                                   ? impl.loaded.audit(measurer.get())
                                   : audit(candidate, options.sizes, measurer.get());
  if (measured.verdict != Verdict::kRight) return {.failure = measured.message};
  if (!measured.timing) return {};
  return {.microseconds = measured.timing->microseconds};
}

bool has_gpu() { return gpu_count() > 0; }

}  // namespace tilewright
