#include "search/audit.h"

#include <algorithm>
#include <array>
#include <utility>

#include "frontend/workload.h"
#include "runtime/device.h"
#include "search/measure/check.h"
#include "search/program_facts.h"
#include "search/search.h"
#include "search/stored.h"

namespace tilewright {
namespace {

Race race_alone(const Candidate& candidate, Measurer& measurer, bool with_vendor) {
  const std::array candidates{&candidate};
  return measurer.race(candidates, with_vendor);
}

/// The measurer must have been prepared.
Comparison race_vendor(Winner ours, const Candidate& candidate, Store& store, Measurer& measurer) {
  const Race race = race_alone(candidate, measurer, true);
  const Measurement& measured = race.ours.at(0);
  if (!measured.timing) {
    store.disqualify(ours.trial.id, status_of(measured.verdict), measured.message);
    refuse("the stored kernel failed its check, and is a winner no longer: {}", measured.message);
  }
  ours.time = recorded(*measured.timing);
  if (race.vendor_timing) {
    store.set_baseline(ours.subject,
                       {Baseline::Kind::kVendor, timed_sizes(candidate.schedule.workload()),
                        race.vendor, recorded(*race.vendor_timing)});
  }
  return {std::move(ours), race.vendor, race.vendor_timing, race.no_vendor_because};
}

}  // namespace

std::optional<Target> find_gpu(const Target& target) {
  if (target.device) return target;
  std::optional<Target> found;
  for (int device = 0; device < gpu_count(); ++device) {
    Target gpu = resolve_target(fmt::format("cuda:{}", device));
    if (gpu.arch != target.arch) continue;
    if (gpu.card == target.card) return gpu;
    if (!found) found = std::move(gpu);
  }
  return found;
}

Measurement audit(const Candidate& candidate, std::span<const int64_t> sizes, Measurer* measurer) {
  const Workload& workload = candidate.schedule.workload();
  const Program& program = workload.impl().program;
  if (measurer == nullptr || is_empty(program)) {
    const auto failure = check_in_simulator(program, candidate.plan, sizes, 0);
    return {failure ? Verdict::kWrong : Verdict::kRight, failure.value_or("")};
  }
  measurer->prepare(workload, sizes);
  return race_alone(candidate, *measurer, false).ours.at(0);
}

Comparison bench(const DesignSpace& space, Store& store, Measurer& measurer,
                 const std::function<std::optional<Winner>()>& tune) {
  const Program& program = space.workload.impl().program;
  if (is_empty(program)) return {.no_vendor_because = "the workload is empty"};
  if (std::optional<Winner> best = best_record(space, store)) {
    store.prepare_to_write();
    measurer.prepare(space.workload, largest_sizes(program));
    if (const std::optional<Candidate> candidate = try_rebuild(space, best->trial)) {
      return race_vendor(std::move(*best), *candidate, store, measurer);
    }
  }
  std::optional<Winner> best = tune();
  if (!best) return {.no_vendor_because = "the search was interrupted"};
  const Candidate candidate = rebuild(space, parse_trace(best->trial.trace).steps);
  return race_vendor(std::move(*best), candidate, store, measurer);
}

Comparison bench_candidate(const DesignSpace& space, Store& store, Measurer& measurer,
                           const Candidate& candidate) {
  if (is_empty(space.workload.impl().program))
    return {.no_vendor_because = "the workload is empty"};
  submit(space, store, measurer, candidate);
  const Subject subject = subject_of(space.workload, space.target);
  const std::vector<Trial> trials = store.trials(subject);
  const auto own = std::ranges::find(trials.rbegin(), trials.rend(), source_hash(candidate),
                                     &Trial::source_hash);
  ensure(own != trials.rend(), "a submitted candidate is stored");
  return race_vendor({subject, *own}, candidate, store, measurer);
}

}  // namespace tilewright
