#include "search/evolve/budget.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "support/error.h"

namespace tilewright {
namespace {

/// A smaller gain is within the noise of a timing.
constexpr double kImprovement = 0.99;

// A search has converged after so many trials without an improvement, unless the model expects
// one. That count falls to 0 between kPatienceWanes and kPatienceEnds, for searches whose trials
// are slow. After kHopeEnds, the model is no longer asked.
constexpr double kPatientTrials = 100;
constexpr Seconds kPatienceWanes{2.4};
constexpr Seconds kPatienceEnds{3.4};
constexpr Seconds kHopeEnds{7};
constexpr int64_t kFewestTrials = 24;

// A race takes a fixed time, and checks each candidate again. A time limit keeps that much back,
// but never more than a share of itself.
constexpr Seconds kRaceOverhead{1.1};
constexpr double kTimingsInFinal = 6;
constexpr double kTimingsInRetiming = 20;
constexpr double kLargestReserve = 0.6;
constexpr double kLargestReserveWithRetiming = 0.35;

/// The worker's start, the reference, and ranking and building the default schedule fit in this.
constexpr Seconds kTimeForFirst{5};

// A compiler gets so many times the mean of the others, and at least these times.
constexpr double kSlowestCompile = 10;
constexpr Seconds kLeastCompileLimit{10};
constexpr Seconds kLeastCompileLimitInTurns{2};
constexpr Seconds kFirstCompileLimit{20};

}  // namespace

std::string_view to_string(Ending ending) {
  static constexpr std::array kNames{"converged", "time limit", "trial limit", "space exhausted",
                                     "interrupted"};
  return kNames.at(static_cast<size_t>(ending));
}

Ending ending_by_deadline() {
  return Deadline::current().is_cancelled() ? Ending::kCancelled : Ending::kTime;
}

Seconds longest_wait_for_first(Seconds time) { return std::max(time, kTimeForFirst) + kGrace; }

void check_limits(const TuneOptions& options) {
  if (options.time && !(std::isfinite(options.time->count()) && options.time->count() > 0)) {
    fail<InputError>("the time limit must be above 0 seconds, not {}", options.time->count());
  }
  if (options.trials && *options.trials < 1) {
    fail<InputError>("the number of trials must be at least 1, not {}", *options.trials);
  }
}

Seconds share_of_first(Seconds time, std::span<const double> weights) {
  const auto count = static_cast<double>(weights.size());
  const double total = std::reduce(weights.begin(), weights.end());
  if (time <= kUsefulSearch * count || total <= 0) return time / count;
  return kUsefulSearch + (time - kUsefulSearch * count) * weights.front() / total;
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

Seconds Budget::racing_time(bool with_retiming) const {
  const Seconds final = kRaceOverhead + (full_timing_ * kTimingsInFinal);
  return with_retiming ? final + kRaceOverhead + (full_timing_ * kTimingsInRetiming) : final;
}

bool Budget::wants_retiming(bool is_card_unsteady) const {
  return time_ ? racing_time(true) <= *time_ * kLargestReserveWithRetiming : is_card_unsteady;
}

std::optional<Ending> Budget::ending(Seconds elapsed,
                                     const std::function<bool()>& expects_gain) const {
  if (trials_ && done_ >= *trials_) return Ending::kTrials;
  if (time_) {
    const Seconds reserve = std::min(*time_ * kLargestReserve, racing_time(wants_retiming(true)));
    if (elapsed + (races_ ? reserve : Seconds()) >= *time_) return Ending::kTime;
  }
  if (time_ || trials_ || done_ < kFewestTrials) return std::nullopt;
  const double left = std::min(1.0, (kPatienceEnds - elapsed) / (kPatienceEnds - kPatienceWanes));
  if (static_cast<double>(since_improvement_) < kPatientTrials * left) return std::nullopt;
  if (elapsed < kHopeEnds && expects_gain && expects_gain()) return std::nullopt;
  return Ending::kConverged;
}

CompileLimit::CompileLimit(bool holds_up_all)
    : least_(holds_up_all ? kLeastCompileLimitInTurns : kLeastCompileLimit),
      before_any_success_(kFirstCompileLimit) {}

Seconds CompileLimit::get() const {
  const std::scoped_lock lock(mutex_);
  if (successes_ == 0) return before_any_success_;
  return std::max(least_, kSlowestCompile * total_ / static_cast<double>(successes_));
}

void CompileLimit::note_success(Seconds took) {
  const std::scoped_lock lock(mutex_);
  total_ += took;
  ++successes_;
}

// Every candidate of a huge program may need longer than the first limit.
void CompileLimit::note_overrun(Seconds took) {
  const std::scoped_lock lock(mutex_);
  before_any_success_ = std::max(before_any_success_, 2 * took);
}

}  // namespace tilewright
