#include "search/measure/worker/machine/timing.h"

#include <algorithm>
#include <cmath>

namespace tilewright::worker {
namespace {

/// With this many launches, the cost of starting a graph hardly counts.
constexpr int64_t kEnoughLaunches = 10;
/// What a graph's first replay may take above its later ones.
constexpr double kFirstReplayCost = 100;
/// The spread of a single sample is unknown.
constexpr double kSingleSampleSpread = 0.1;

constexpr double kSoloBudget = 15e3;
constexpr size_t kFewestSamples = 3;
constexpr size_t kMostSoloSamples = 15;

double quantile(const std::vector<double>& sorted, double fraction) {
  const double place = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return std::lerp(sorted[below], sorted[above], place - std::floor(place));
}

/// The launch that counts, and half the distance between the quartiles.
Timing summarize(std::vector<double> replays, const Replayable& graph) {
  std::ranges::sort(replays);
  const double median = quantile(replays, 0.5);
  const double deviation = (quantile(replays, 0.75) - quantile(replays, 0.25)) / 2;
  const double spread = median > 0 ? deviation / median : 0;
  return {quantile(replays, graph.rank) / static_cast<double>(graph.launches),
          replays.size() > 1 ? spread : kSingleSampleSpread};
}

}  // namespace

int64_t launches_per_replay(double launch, int64_t copies, double wanted) {
  const int64_t affordable = std::llround(wanted / std::max(launch, 1.0));
  if (4 * affordable < copies) return std::max<int64_t>(affordable, 1);
  return copies * std::clamp<int64_t>(affordable / copies, 1, ceil_div(kEnoughLaunches, copies));
}

Timing time_alone(const Replayable& graph, std::optional<double> to_beat) {
  const auto loses = [&](double replay, double margin) {
    return to_beat && replay > margin * *to_beat * static_cast<double>(graph.launches);
  };
  const double first = graph.replay();
  if (first > kVeryLongReplay || loses(first - kFirstReplayCost, 1.5)) {
    return summarize({first}, graph);
  }

  std::vector<double> replays;
  double spent = first;
  while (replays.size() < kMostSoloSamples) {
    spent += replays.emplace_back(graph.replay());
    if (replays.size() < kFewestSamples) continue;
    if (spent >= kSoloBudget || loses(std::ranges::min(replays), 1.15)) break;
  }
  return summarize(std::move(replays), graph);
}

std::vector<Timing> time_in_turn(std::span<const Replayable> graphs, double budget,
                                 size_t most_rounds) {
  double spent = 0;
  for (const Replayable& graph : graphs) spent += graph.replay();

  std::vector<std::vector<double>> replays(graphs.size());
  for (size_t round = 0; round < kFewestSamples || (spent < budget && round < most_rounds);
       ++round) {
    for (size_t turn = 0; turn < graphs.size(); ++turn) {
      const size_t next = (round + turn) % graphs.size();
      spent += replays[next].emplace_back(graphs[next].replay());
    }
  }

  std::vector<Timing> timings;
  timings.reserve(graphs.size());
  for (size_t i = 0; i < graphs.size(); ++i) {
    timings.push_back(summarize(std::move(replays[i]), graphs[i]));
  }
  return timings;
}

}  // namespace tilewright::worker
