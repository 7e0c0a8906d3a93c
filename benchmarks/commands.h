// Each prints its report to standard output. README.md says what they measure.
#pragma once

#include "benchmarks/recording.h"
#include "database/store.h"
#include "search/cost/gpu_model.h"
#include "search/evolve/budget.h"

namespace tilewright::benchmarks {

struct RecordJob {
  DesignSpace space;
  /// The sample has so many points for each of these sets of decisions, and the default schedule.
  std::vector<Decisions> kept;
  size_t points = 0;
};
/// The text is a workload, and then after each `@` the words `name=choice` of a part of its space.
RecordJob record_job(const std::string& text, const Target& target,
                     const std::vector<std::string>& families, size_t points);
/// Times a sample of each space, all of which are for one device of this machine.
void record(std::span<const RecordJob> jobs);

/// Races a search's winner with that of one which may take `factor` times as long.
void duel_with_longer_search(const Workload& workload, double factor);
/// At each size, races what was tuned for the workload's range with a kernel for that size alone.
/// Those are tuned into `rivals`, unless it has them.
void duel_with_fixed_sizes(const Workload& workload, std::span<const int64_t> sizes, Store& rivals);

/// How well the built-in costs rank the records; with `each_record`, a line for every one.
void judge(std::span<const Recording> recordings, bool each_record);
/// Fits the costs to all the records. With 2 or more `folds`, first judges fits on workloads that
/// were held out from them.
void fit(std::span<const Recording> recordings, size_t folds);

/// The built-in costs, each doubled or halved as the seed decides.
Costs wrong_costs(std::uint64_t seed);

struct ReplayOptions {
  int seeds = 5;
  /// So many candidates are picked before the first of them has been measured, as on 16 cores.
  size_t in_flight = 16;
  /// Whether each seed has `wrong_costs` of its own.
  bool wrong_costs = false;
};
/// Compares the search with the analytical model alone.
void replay_searches(std::span<const Recording> recordings, const ReplayOptions& options);
/// What the host's stages cost, and how near the default schedule is to the model's best.
void time_stages(std::span<const Recording> recordings);

/// Fills the file first, if it is missing, with so many trials in all.
void time_lookups(const std::filesystem::path& file, int64_t workloads, int64_t trials);

}  // namespace tilewright::benchmarks
