// What a search gives up to be quick, or to serve a range. Each winner is timed in turn with that
// of a search which had no such limit.

#include <array>
#include <cstdio>

#include "benchmarks/commands.h"
#include "benchmarks/scratch_store.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/api/load.h"
#include "search/api/search.h"
#include "search/records/queries.h"

namespace tilewright::benchmarks {
namespace {

struct Tuned {
  Loaded kernels;
  Seconds time;
};

/// Takes what the store has for this very workload, if anything.
Tuned tuned(const Workload& workload, const Target& target, Measurer& measurer, Store& store,
            const TuneOptions& options = {}) {
  const auto start = std::chrono::steady_clock::now();
  const DesignSpace space = design_space(workload, target);
  if (!best_record(space, store)) search(space, store, measurer, options);
  const Seconds time = std::chrono::steady_clock::now() - start;
  return {load_best(space, store), time};
}

/// The measurer must be prepared for them.
void print_duel(std::string_view label, Measurer& measurer, const Candidate& ours,
                const Candidate& rival) {
  const Race race = measurer.race(std::array{&ours, &rival}, false);
  const auto time_of = [&](size_t i) {
    if (!race.ours[i].timing) fail<Error>("{}: a winner failed: {}", label, race.ours[i].message);
    return race.ours[i].timing->microseconds;
  };
  fmt::print("{}: {:.2f} us against {:.2f} us: {:.3f}\n", label, time_of(0), time_of(1),
             time_of(0) / time_of(1));
  for (const Candidate* candidate : {&ours, &rival}) {
    fmt::print("    {}\n", to_string(decisions_of(state_of(candidate->schedule).trace)));
  }
  std::fflush(stdout);
}

}  // namespace

void duel_with_longer_search(const Workload& workload, double factor) {
  const Target target = measurable_target("auto");
  const std::unique_ptr<Measurer> measurer = make_measurer(target);
  const Tuned quick = tuned(workload, target, *measurer, *ScratchStore());
  const Tuned slow =
      tuned(workload, target, *measurer, *ScratchStore(), {.time = factor * quick.time});
  print_duel(fmt::format("{}, {:.1f} s against {:.1f} s", label_of(workload), quick.time.count(),
                         slow.time.count()),
             *measurer, quick.kernels.largest(), slow.kernels.largest());
}

void duel_with_fixed_sizes(const Workload& workload, std::span<const int64_t> sizes,
                           Store& rivals) {
  if (ranges_of(workload).size() != 1) fail<InputError>("the workload must have one ranged size");
  const Target target = measurable_target("auto");
  const std::unique_ptr<Measurer> measurer = make_measurer(target);
  const Tuned range = tuned(workload, target, *measurer, *ScratchStore());
  fmt::print("{}: {} kernels in {:.1f} s, on {}\n", label_of(workload), range.kernels.parts.size(),
             range.time.count(), target.card);
  for (const int64_t size : sizes) {
    const std::array given{size};
    const Candidate& piece = range.kernels.parts[range.kernels.part_for(given)].candidate;
    Candidate fixed =
        tuned(with_ranges(workload, std::array{Interval{size, size}}), target, *measurer, rivals)
            .kernels.largest();
    // In a race all take the same arguments, so this one gets a size that it does not read.
    fixed.plan.sizes = piece.plan.sizes;
    measurer->prepare(workload, given);
    print_duel(fmt::format("size {}", size), *measurer, piece, fixed);
  }
}

}  // namespace tilewright::benchmarks
