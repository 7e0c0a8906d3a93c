#include "search/api/bench.h"

#include <algorithm>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "support/log.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::optional<Candidate> try_default(const DesignSpace& space) {
  try {
    return default_candidate(space);
  } catch (const ScheduleError& error) {
    log(LogLevel::kWarning, "there is no default schedule to compare with: {}", error.what());
    return std::nullopt;
  }
}

void store_baselines(const DesignSpace& space, const Comparison& result, Store& store) {
  const Baseline::Rival rival{result.ours.source_hash, result.ours.time.microseconds};
  const auto keep = [&](Baseline::Kind kind, const std::string& name, const Timing& timing) {
    store.set_baseline(subject_of(space),
                       {kind, join(result.ours.sizes, ","), name, timing, rival});
  };
  if (result.default_timing) keep(Baseline::Kind::kDefaultSchedule, "", *result.default_timing);
  if (result.vendor_timing) keep(Baseline::Kind::kVendor, result.vendor, *result.vendor_timing);
}

Comparison race_baselines(const DesignSpace& space, Piece ours, const Candidate& candidate,
                          const std::optional<Candidate>& by_default, Store& store,
                          Measurer& measurer) {
  measurer.prepare(space.workload, ours.sizes);
  std::vector candidates{&candidate};
  if (by_default && by_default->source != candidate.source) candidates.push_back(&*by_default);
  const Race race = measurer.race(candidates, true);
  const Measurement& measured = race.ours.at(0);
  if (!measured.timing) {
    store.disqualify(ours.trial.id, measured.status, measured.message);
    refuse("the stored kernel failed its check, and is a winner no longer: {}", measured.message);
  }
  if (!race.ours.back().timing) {
    log(LogLevel::kWarning, "the default schedule failed its check: {}", race.ours.back().message);
  }
  ours.time = *measured.timing;
  Comparison result{std::move(ours), by_default ? race.ours.back().timing : std::nullopt,
                    race.vendor, race.vendor_timing, race.no_vendor_because};
  store_baselines(space, result, store);
  return result;
}

/// Nothing if one of the pieces no longer builds.
std::vector<Comparison> race_each(const DesignSpace& space, const std::vector<Piece>& pieces,
                                  Store& store, Measurer& measurer) {
  if (pieces.empty()) return {};
  store.prepare_to_write();
  Background<std::optional<Candidate>> defaulting([&] { return try_default(space); });
  measurer.prepare(space.workload, pieces.front().sizes);
  std::vector<std::optional<Candidate>> built(pieces.size());
  in_parallel(pieces.size(), compile_threads(), [&](size_t i) {
    DesignSpace served = space;
    served.workload = workload_of(pieces[i], space.workload);
    built[i] = try_rebuild(served, pieces[i].trial);
  });
  const std::optional<Candidate> by_default = defaulting.get();
  std::vector<Comparison> results;
  if (!std::ranges::all_of(built, &std::optional<Candidate>::has_value)) return results;
  for (size_t i = 0; i < pieces.size(); ++i) {
    results.push_back(
        race_baselines(space, pieces[i], built[i].value(), by_default, store, measurer));
  }
  return results;
}

}  // namespace

std::vector<Comparison> bench(const DesignSpace& space, Store& store, Measurer& measurer,
                              const std::function<Outcome()>& tune) {
  if (is_empty(impl_of(space.workload).program)) return {};
  std::vector<Comparison> results = race_each(space, best_pieces(space, store), store, measurer);
  if (!results.empty()) return results;
  const Outcome outcome = tune();
  if (!outcome.best || outcome.ending == Ending::kCancelled) return {};
  return race_each(space, outcome.pieces.empty() ? best_pieces(space, store) : outcome.pieces,
                   store, measurer);
}

std::vector<Comparison> bench_candidate(const DesignSpace& space, Store& store, Measurer& measurer,
                                        const Candidate& candidate) {
  const Program& program = impl_of(space.workload).program;
  if (is_empty(program)) return {};
  submit(space, store, measurer, candidate);
  const Piece piece{.trial = stored_trial(space, store, source_hash(candidate)),
                    .source_hash = source_hash(candidate),
                    .sizes = largest_sizes(program)};
  return {race_baselines(space, piece, candidate, try_default(space), store, measurer)};
}

}  // namespace tilewright
