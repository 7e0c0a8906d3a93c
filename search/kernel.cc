#include "tilewright/kernel.h"

#include <utility>

#include "frontend/workload.h"
#include "runtime/device.h"
#include "runtime/runner.h"
#include "search/audit.h"
#include "search/load.h"
#include "search/overlap.h"
#include "search/program_facts.h"

namespace tilewright {

struct Kernel::Impl {
  Impl(Candidate compiled, Origin from)
      : candidate(std::move(compiled)),
        origin(from),
        overlaps(candidate.schedule.workload().impl().program),
        workspace_bytes(tilewright::workspace_bytes(candidate.plan)),
        gpu(find_gpu(candidate.schedule.state().target)) {
    // Now rather than at the first launch, which may be under a graph's capture.
    if (gpu) runner.emplace(Context(gpu->device.value_or(0)), candidate.plan, candidate.binary);
  }

  [[noreturn]] void fail_for_want_of_gpu() const {
    fail<InputError>("this kernel is for {}, and this machine has no such GPU",
                     candidate.schedule.state().target.arch_name());
  }

  Candidate candidate;
  Origin origin;
  OverlapRule overlaps;
  int64_t workspace_bytes;
  /// Both are unset if no GPU here has the kernel's architecture.
  std::optional<Target> gpu;
  std::optional<Runner> runner;
};

Origin Kernel::origin() const { return impl_->origin; }
const Schedule& Kernel::schedule() const { return impl_->candidate.schedule; }
const std::string& Kernel::source() const { return impl_->candidate.source; }
std::size_t Kernel::workspace_bytes() const { return impl_->workspace_bytes; }

void Kernel::operator()(const std::vector<Argument>& tensors, const LaunchOptions& options) const {
  std::vector<void*> addresses;
  addresses.reserve(tensors.size());
  for (const Argument& tensor : tensors) addresses.push_back(const_cast<void*>(tensor.address()));
  const Arguments arguments{addresses, options.sizes, options.workspace,
                            static_cast<CUstream_st*>(options.stream)};
  const Impl& self = *impl_;
  check_arguments(self.candidate.plan, arguments);
  self.overlaps.check(self.candidate.plan, addresses, options.sizes, options.workspace,
                      self.workspace_bytes);
  if (!self.runner) self.fail_for_want_of_gpu();
  self.runner->launch(arguments);
}

Kernel load(const Workload& workload, const Database& database, const LoadOptions& options) {
  Loaded loaded =
      load_best(design_space(workload, resolve_target(options.target)), database.store());
  return Kernel(std::make_shared<const Kernel::Impl>(std::move(loaded.candidate), loaded.origin));
}

Kernel build(Schedule schedule) {
  for (const Postproc& postproc : default_postprocs()) postproc(schedule);
  Candidate candidate = make_candidate(std::move(schedule));
  compile(candidate);
  return Kernel(std::make_shared<const Kernel::Impl>(std::move(candidate), Origin::kGiven));
}

CheckResult check(const Kernel& kernel, const CheckOptions& options) {
  const Kernel::Impl& impl = kernel.impl();
  const std::vector<int64_t> sizes =
      options.sizes.empty() ? largest_sizes(kernel.schedule().workload().impl().program)
                            : options.sizes;
  check_sizes(impl.candidate.plan, sizes);
  std::unique_ptr<Measurer> measurer;
  if (!options.simulate) {
    if (!impl.gpu) impl.fail_for_want_of_gpu();
    measurer = make_measurer(*impl.gpu);
  }
  const Measurement measured = audit(impl.candidate, sizes, measurer.get());
  if (measured.verdict != Verdict::kRight) return {.failure = measured.message};
  if (!measured.timing) return {};
  return {.microseconds = measured.timing->microseconds};
}

bool has_gpu() { return gpu_count() > 0; }

}  // namespace tilewright
