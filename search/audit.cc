#include "search/audit.h"

#include <algorithm>
#include <array>
#include <utility>

#include "frontend/workload.h"
#include "runtime/device.h"
#include "search/measure/check.h"
#include "search/parallel.h"
#include "search/program_facts.h"
#include "search/stored.h"
#include "support/text.h"

namespace tilewright {
namespace {

Race race_alone(const Candidate& candidate, Measurer& measurer, bool with_vendor) {
  const std::array candidates{&candidate};
  return measurer.race(candidates, with_vendor);
}

Comparison race_vendor(const DesignSpace& space, Piece ours, const Candidate& candidate,
                       Store& store, Measurer& measurer) {
  measurer.prepare(space.workload, ours.sizes);
  const Race race = race_alone(candidate, measurer, true);
  const Measurement& measured = race.ours.at(0);
  if (!measured.timing) {
    store.disqualify(ours.trial.id, status_of(measured.verdict), measured.message);
    refuse("the stored kernel failed its check, and is a winner no longer: {}", measured.message);
  }
  ours.time = recorded(*measured.timing);
  if (race.vendor_timing) {
    store.set_baseline(subject_of(space), {Baseline::Kind::kVendor, join(ours.sizes, ","),
                                           race.vendor, recorded(*race.vendor_timing)});
  }
  return {std::move(ours), race.vendor, race.vendor_timing, race.no_vendor_because};
}

/// Nothing if one of the pieces no longer builds.
std::vector<Comparison> race_each(const DesignSpace& space, const std::vector<Piece>& pieces,
                                  Store& store, Measurer& measurer) {
  if (pieces.empty()) return {};
  store.prepare_to_write();
  measurer.prepare(space.workload, pieces.front().sizes);
  std::vector<std::optional<Candidate>> built(pieces.size());
  in_parallel(pieces.size(), compile_threads(), [&](size_t i) {
    DesignSpace served = space;
    served.workload = workload_of(pieces[i], space.workload);
    built[i] = try_rebuild(served, pieces[i].trial);
  });
  std::vector<Comparison> results;
  if (!std::ranges::all_of(built, &std::optional<Candidate>::has_value)) return results;
  for (size_t i = 0; i < pieces.size(); ++i) {
    results.push_back(race_vendor(space, pieces[i], built[i].value(), store, measurer));
  }
  return results;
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
  const Program& program = impl_of(workload).program;
  if (measurer == nullptr || is_empty(program)) {
    const auto failure = check_in_simulator(program, candidate.plan, sizes, 0);
    return {failure ? Verdict::kWrong : Verdict::kRight, failure.value_or("")};
  }
  measurer->prepare(workload, sizes);
  return race_alone(candidate, *measurer, false).ours.at(0);
}

Measurement audit_up_to(const Candidate& candidate, std::span<const int64_t> largest,
                        Measurer* measurer) {
  const Program& program = impl_of(candidate.schedule.workload()).program;
  std::vector<std::vector<int64_t>> all = edge_sizes(program, largest);
  all.emplace_back(largest.begin(), largest.end());
  Measurement result;
  for (const std::vector<int64_t>& sizes : all) {
    result = audit(candidate, sizes, measurer);
    if (result.verdict == Verdict::kRight) continue;
    if (!sizes.empty()) result.message += fmt::format(" (at {})", describe_sizes(program, sizes));
    break;
  }
  return result;
}

std::vector<Comparison> bench(const DesignSpace& space, Store& store, Measurer& measurer,
                              const std::function<Outcome()>& tune) {
  if (is_empty(impl_of(space.workload).program)) return {};
  std::vector<Comparison> results = race_each(space, best_pieces(space, store), store, measurer);
  if (!results.empty()) return results;
  const Outcome outcome = tune();
  if (!outcome.best) return {};
  return race_each(space, outcome.pieces.empty() ? best_pieces(space, store) : outcome.pieces,
                   store, measurer);
}

std::vector<Comparison> bench_candidate(const DesignSpace& space, Store& store, Measurer& measurer,
                                        const Candidate& candidate) {
  const Program& program = impl_of(space.workload).program;
  if (is_empty(program)) return {};
  submit(space, store, measurer, candidate);
  const Piece piece{.trial = stored_trial(space, store, source_hash(candidate)),
                    .sizes = largest_sizes(program)};
  return {race_vendor(space, piece, candidate, store, measurer)};
}

}  // namespace tilewright
