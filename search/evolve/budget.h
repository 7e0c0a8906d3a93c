#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "support/deadline.h"
#include "tilewright/tune.h"

namespace tilewright {

/// The shortest search that has time for the model's first picks and for a race.
inline constexpr Seconds kUsefulSearch{2.5};
/// The share of a search that starts when the time is up.
inline constexpr Seconds kLeastShare{1e-3};
/// Work that is under way at a time limit may go on for this long.
inline constexpr Seconds kGrace{0.4};
/// What a range's kernels get for their checks after a search is cancelled.
inline constexpr Seconds kGraceForChecks{1};

/// How long work under a time limit may last while it has no kernel to show: a limit of a few
/// seconds or less is stretched, to make room for a first candidate.
Seconds longest_wait_for_first(Seconds time);

/// Why a search ended.
enum class Ending : std::uint8_t { kConverged, kTime, kTrials, kExhausted, kCancelled };
std::string_view to_string(Ending ending);
/// For a search that the calling thread's deadline, or one within it, has cut short.
Ending ending_by_deadline();

/// Throws InputError unless the limits that are set are above zero.
void check_limits(const TuneOptions& options);

/// The part of `time` for the first of some searches. Each gets what a
/// useful search needs, if there is that much, and the rest goes by their `weights`.
Seconds share_of_first(Seconds time, std::span<const double> weights);

/// Decides when to stop. It reads no clock of its own.
class Budget {
 public:
  /// If the search `races` at its end, a time limit keeps that much back.
  explicit Budget(const TuneOptions& options, bool races = true)
      : time_(options.time), trials_(options.trials), races_(races) {}

  /// Notes a trial: its time if it was right, and how long it kept the GPU.
  void note(std::optional<double> microseconds, Seconds took);
  /// Nothing while the search should go on. Once it would converge, it asks `expects_gain`.
  std::optional<Ending> ending(Seconds elapsed,
                               const std::function<bool()>& expects_gain = {}) const;
  /// Whether to hold a re-timing round before the final race: if a time limit leaves room for it;
  /// and with no such limit, if the card is so unsteady that lone timings say little.
  bool wants_retiming(bool is_card_unsteady) const;

 private:
  Seconds racing_time(bool with_retiming) const;

  std::optional<Seconds> time_;
  std::optional<std::int64_t> trials_;
  bool races_;

  std::int64_t done_ = 0;
  std::int64_t since_improvement_ = 0;
  std::optional<double> best_;
  /// How long the best candidate took to measure, from which the final race is foreseen.
  Seconds full_timing_{};
};

/// How long a candidate's compiler may take before the candidate is dropped, by what the others
/// have taken. It reads no clock of its own. Safe to share between threads.
class CompileLimit {
 public:
  /// Where compiling and measuring take turns, a slow compiler holds up all, and is given up
  /// sooner.
  explicit CompileLimit(bool holds_up_all);

  Seconds get() const;
  void note_success(Seconds took);
  void note_overrun(Seconds took);

 private:
  mutable std::mutex mutex_;
  Seconds least_;
  Seconds before_any_success_;
  Seconds total_{};
  std::int64_t successes_ = 0;
};

}  // namespace tilewright
