#include "search/budget.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/error.h"

namespace tilewright {
namespace {

/// A smaller gain is within the noise of a timing.
constexpr double kImprovement = 0.99;

// A search has converged after so many trials without an improvement. Where trials are slow, its
// patience runs down between these two times, and past the second it runs only the fewest trials.
constexpr double kPatientTrials = 150;
constexpr Seconds kPatienceWanes{5};
constexpr Seconds kPatienceEnds{7.5};
constexpr int64_t kFewestTrials = 24;

// A race takes a fixed time, and checks each entrant again. A time limit keeps that much back, but
// never more than a share of itself.
constexpr Seconds kRaceOverhead{1.1};
constexpr double kTimingsInFinal = 6;
constexpr double kTimingsInHeat = 20;
constexpr double kLargestReserve = 0.6;
constexpr double kLargestReserveWithHeat = 0.35;

}  // namespace

std::string_view to_string(Ending ending) {
  static constexpr std::array kNames{"converged", "time limit", "trial limit", "space exhausted",
                                     "interrupted"};
  return kNames.at(static_cast<size_t>(ending));
}

void check_limits(const TuneOptions& options) {
  if (options.time && !(std::isfinite(options.time->count()) && options.time->count() > 0)) {
    fail<InputError>("the time limit must be above 0 seconds, not {}", options.time->count());
  }
  if (options.trials && *options.trials < 1) {
    fail<InputError>("the number of trials must be at least 1, not {}", *options.trials);
  }
}

void Budget::note(std::optional<double> microseconds, Seconds took) {
  ++done_;
  ++since_improvement_;
  if (!microseconds || (best_ && *microseconds >= *best_ * kImprovement)) return;
  // The very first trial also waits for the worker to start.
  if (done_ > 1) full_timing_ = took;
  best_ = microseconds;
  since_improvement_ = 0;
}

Seconds Budget::racing_time(bool with_heat) const {
  const Seconds final = kRaceOverhead + (full_timing_ * kTimingsInFinal);
  return with_heat ? final + kRaceOverhead + (full_timing_ * kTimingsInHeat) : final;
}

bool Budget::affords_heat() const {
  return !time_ || racing_time(true) <= *time_ * kLargestReserveWithHeat;
}

std::optional<Ending> Budget::ending(Seconds elapsed) const {
  if (trials_ && done_ >= *trials_) return Ending::kTrials;
  if (time_) {
    const Seconds reserve = std::min(*time_ * kLargestReserve, racing_time(affords_heat()));
    if (elapsed + (races_ ? reserve : Seconds()) >= *time_) return Ending::kTime;
  }
  if (time_ || trials_ || done_ < kFewestTrials) return std::nullopt;
  const double left = std::min(1.0, (kPatienceEnds - elapsed) / (kPatienceEnds - kPatienceWanes));
  if (static_cast<double>(since_improvement_) >= kPatientTrials * left) return Ending::kConverged;
  return std::nullopt;
}

}  // namespace tilewright
