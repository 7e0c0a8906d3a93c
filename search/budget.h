#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "tilewright/tune.h"

namespace tilewright {

using Seconds = std::chrono::duration<double>;

/// Why a search ended.
enum class Ending : std::uint8_t { kConverged, kTime, kTrials, kExhausted, kCancelled };
std::string_view to_string(Ending ending);

/// Throws InputError unless the limits that are set are above zero.
void check_limits(const TuneOptions& options);

/// Decides when to stop. It reads no clock of its own.
class Budget {
 public:
  /// If the search `races` at its end, a time limit keeps that much back.
  explicit Budget(const TuneOptions& options, bool races = true)
      : time_(options.time), trials_(options.trials), races_(races) {}

  /// Notes a trial: its time if it was right, and how long it kept the GPU.
  void note(std::optional<double> microseconds, Seconds took);
  /// Nothing while the search should go on.
  std::optional<Ending> ending(Seconds elapsed) const;
  /// Whether the time limit leaves room for a heat before the final race.
  bool affords_heat() const;

 private:
  Seconds racing_time(bool with_heat) const;

  std::optional<Seconds> time_;
  std::optional<std::int64_t> trials_;
  bool races_;

  std::int64_t done_ = 0;
  std::int64_t since_improvement_ = 0;
  std::optional<double> best_;
  /// How long the best candidate took to measure, from which the final race is foreseen.
  Seconds full_timing_{};
};

}  // namespace tilewright
