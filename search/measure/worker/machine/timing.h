// How often to launch and replay, and what to make of the times. All are in microseconds.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "search/measure/measurer.h"

namespace tilewright::worker {

/// How long one replay should take: alone, and in a race.
inline constexpr double kSoloReplay = 3e3;
inline constexpr double kRaceReplay = 15e3;
/// So long a replay needs no warming up, and is not worth repeating.
inline constexpr double kVeryLongReplay = 50e3;

inline constexpr size_t kMostRounds = 30;

/// How many launches, of about `launch` each, a replay should hold: whole turns through the
/// `copies` of the operands, unless a launch is so slow that the cache does not matter.
int64_t launches_per_replay(double launch, int64_t copies, double wanted);

/// Launches that are timed together.
struct Replayable {
  int64_t launches = 0;
  /// Runs it once, and returns its time.
  std::function<double()> replay;
  /// Which of its replays counts: 0.5 for the median, and 0 for the fastest.
  double rank = 0.5;
};

/// Takes about 15 ms; less once the launch is clearly slower than `to_beat`.
Timing time_alone(const Replayable& graph, std::optional<double> to_beat);

/// Replays each in turn, starting each round one further on, for 3 rounds to `most_rounds`: until
/// `budget` is spent.
std::vector<Timing> time_in_turn(std::span<const Replayable> graphs, double budget,
                                 size_t most_rounds = kMostRounds);

}  // namespace tilewright::worker
