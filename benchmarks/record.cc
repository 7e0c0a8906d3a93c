#include <algorithm>
#include <cstdio>
#include <deque>
#include <future>

#include "benchmarks/commands.h"
#include "benchmarks/scratch_store.h"
#include "search/api/search.h"
#include "search/evolve/trial_runner.h"
#include "search/space/mutators.h"
#include "support/parallel.h"

namespace tilewright::benchmarks {
namespace {

constexpr double kPointsDrawnPerSecond = 1000;
/// Most points are hopeless. So only one in so many is taken as it comes, and the others are the
/// analytical model' favourites among those drawn.
constexpr size_t kStrangerEvery = 4;

/// Distinct points, in the order in which to measure them.
std::vector<Decisions> sample_points(const DesignSpace& space, size_t draws, int threads) {
  Rejections unused;
  Evolution evolution(space, unused);
  std::vector<const Individual*> drawn(draws);
  in_parallel(draws, threads,
              [&](size_t i) { drawn[i] = evolution.visit(completing({}, Random(i).next())); });
  std::erase(drawn, nullptr);
  std::vector<const Individual*> ranked = drawn;
  std::ranges::stable_sort(ranked, {},
                           [](const Individual* m) { return m->features.log_microseconds; });

  std::vector<Decisions> points;
  for (size_t i = 0; i < ranked.size(); ++i) {
    if (evolution.take(*ranked[i])) points.push_back(ranked[i]->decisions);
    if (i % (kStrangerEvery - 1) == 0 && evolution.take(*drawn[i])) {
      points.push_back(drawn[i]->decisions);
    }
  }
  return points;
}

}  // namespace

void record(const DesignSpace& space, Seconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  const Workload& workload = space.workload;
  const int threads = compile_threads();
  ScratchStore store;
  Rejections rejections;
  const std::unique_ptr<Measurer> measurer = make_measurer(space.target);
  TrialRunner runner(space, *store, *measurer, rejections);

  const std::vector<Decisions> points =
      sample_points(space, static_cast<size_t>(kPointsDrawnPerSecond * time.count()), threads);
  const auto build = [&](const Decisions& point) { return try_build(space, point, rejections); };
  Recording recording{workload, space.target};
  std::deque<std::future<std::optional<Candidate>>> building;
  for (size_t i = 0; i < points.size() && std::chrono::steady_clock::now() < end; ++i) {
    // Nothing is compiled on cores that are being timed, so a CPU's are built a batch at a time.
    const bool is_cpu = space.target.is_cpu();
    if (!is_cpu || building.empty()) {
      while (std::ssize(building) < 2 * threads && i + building.size() < points.size()) {
        building.push_back(std::async(std::launch::async, build, points[i + building.size()]));
      }
    }
    if (is_cpu) std::ranges::for_each(building, [](const auto& built) { built.wait(); });
    std::optional<Candidate> candidate = building.front().get();
    building.pop_front();
    if (!candidate) continue;
    if (const auto steady = runner.enter(std::move(*candidate), nullptr)) {
      recording.records.push_back({points[i], steady->microseconds});
    }
  }
  fmt::print("# {}. `search_bench record --time {}`\n{}\n", space.target.card, time.count(),
             to_string(recording));
  std::fflush(stdout);
  fmt::print(stderr, "{}: {} records{}\n", label_of(workload), recording.records.size(),
             to_string(rejections.counted()));
}

}  // namespace tilewright::benchmarks
