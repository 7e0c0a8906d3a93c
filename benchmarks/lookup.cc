// How long a winner takes to find in a large database.

#include <algorithm>
#include <chrono>

#include "benchmarks/commands.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "support/random.h"

namespace tilewright::benchmarks {
namespace {

constexpr int64_t kLookups = 200;
constexpr int64_t kTrialsInTransaction = 50'000;

Workload numbered_workload(int64_t number) {
  return parse(fmt::format("matmul m={} n=512 k=512", 512 + number));
}

/// Only each workload's winner has a trace, or the file would take gigabytes.
void fill(Store& store, const Target& target, int64_t workloads, int64_t trials_each) {
  const Trial winner = trial_of(default_candidate(design_space(numbered_workload(0), target)),
                                {.status = Status::kRight, .timing = Timing{1, 0}});
  Random random(0);
  std::uint64_t stamp = 0;
  std::vector<RecordSet> batch;
  for (int64_t number = 0; number < workloads; ++number) {
    RecordSet& record_set =
        batch.emplace_back(RecordSet{subject_of(numbered_workload(number), target)});
    for (int64_t i = 0; i < trials_each; ++i) {
      record_set.trials.push_back(
          i == trials_each / 2 ? winner : Trial{.time = Timing{2 + random.uniform(), 0}});
      record_set.trials.back().stamp = Stamp{++stamp};
    }
    if (std::ssize(batch) * trials_each >= kTrialsInTransaction) {
      store.absorb(batch);
      batch.clear();
    }
  }
  store.absorb(batch);
}

}  // namespace

void time_lookups(const std::filesystem::path& file, int64_t workloads, int64_t trials) {
  const Target target = architecture("sm_90").value();
  if (!std::filesystem::exists(file)) {
    Store store(file);
    fill(store, target, workloads, trials / workloads);
  }
  std::vector<double> milliseconds;
  for (int64_t i = 0; i < kLookups; ++i) {
    const DesignSpace space = design_space(numbered_workload(i * workloads / kLookups), target);
    const auto start = std::chrono::steady_clock::now();
    const std::vector<Piece> found = best_pieces(space, Store(file));
    milliseconds.push_back(1e3 * Seconds(std::chrono::steady_clock::now() - start).count());
    if (found.empty()) fail<InputError>("{} was not made with these counts", file.string());
  }
  std::ranges::sort(milliseconds);
  fmt::print("opening the file and finding a winner: median {:.2f} ms, slowest {:.2f} ms\n",
             milliseconds[kLookups / 2], milliseconds.back());
}

}  // namespace tilewright::benchmarks
