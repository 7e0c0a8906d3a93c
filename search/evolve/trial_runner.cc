#include "search/evolve/trial_runner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/measure/verify.h"
#include "search/records/binaries.h"
#include "support/log.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

constexpr size_t kLeaders = 32;
constexpr size_t kRetimedCandidates = 14;
constexpr size_t kFinalistsAfterRetiming = 4;
constexpr size_t kFinalistsWithoutRetiming = 6;
/// A trial that is so much slower than the best does not race: neither noise nor a sustained load
/// makes up for that.
constexpr double kOutOfReach = 1.2;

/// What a candidate adds to a race with the fewest rounds: its check in each case, and four
/// replays of each kind.
constexpr double kLaunchesPerFinalist = 16;
constexpr Seconds kLeastPerFinalist{0.1};
/// The rest of the time before a deadline is for the incumbents, and for what was not foreseen.
constexpr double kFinalistsShare = 0.6;

constexpr int64_t kTrialsPerDriftCheck = 8;
constexpr double kSteadyDrift = 0.04;
/// A drift reference that the leader beats by this factor is held back by other things than the
/// leader, and drifts otherwise. It is not replaced sooner, as each replacement adds its noise for
/// good.
constexpr double kUnlikeTheLeader = 1.2;

}  // namespace

TrialRunner::TrialRunner(const DesignSpace& space, Store& store, Measurer& measurer,
                         Rejections& rejections)
    : space_(&space),
      store_(&store),
      measurer_(&measurer),
      rejections_(&rejections),
      subject_(subject_of(space)),
      measured_(space.whole.value_or(space.workload)),
      sizes_(largest_sizes(impl_of(space.workload).program)) {
  store.prepare_to_write();
  measurer.prepare(measured_, sizes_);
  pin_winner_of_range();
  incumbents_ = incumbents();
  for (const Trial& incumbent : incumbents_) met_.insert(incumbent.id);
  // Nothing is compiled on cores that are being timed.
  if (!space.target.is_cpu()) built_incumbents_.emplace([this] { return rebuilt(incumbents_); });
}

bool TrialRunner::is_on_whole_range() const {
  return !sizes_.empty() && ranges_of(space_->workload) == ranges_of(measured_);
}

// A range's winner serves only if it has raced, since that is when it is checked at smaller sizes.
// A new trial may displace it before any race, so it is made a piece, which goes on serving.
void TrialRunner::pin_winner_of_range() {
  if (!is_on_whole_range() || !store_->pieces(subject_).empty()) return;
  const std::optional<Winner> winner = own_winner(*space_, *store_);
  if (!winner || !winner->raced) return;
  store_->set_pieces(subject_, as_pieces(winner, measured_));
  pinned_ = winner->trial.id;
}

void TrialRunner::unpin_winner_of_range() {
  if (!pinned_) return;
  const std::vector<Piece> pieces = store_->pieces(subject_);
  if (pieces.size() == 1 && pieces.front().trial.id == *pinned_) store_->set_pieces(subject_, {});
}

void TrialRunner::check_leader_for_range() {
  if (!is_on_whole_range() || !store_->pieces(subject_).empty()) return;
  while (!leaders_.empty()) {
    const TimedCandidate& leader = leaders_.front();
    const auto failure = failure_below(leader.candidate, measured_, sizes_, measurer_);
    if (!failure) {
      const Winner checked{subject_, leader.trial, leader.trial.time.value()};
      store_->set_pieces(subject_, as_pieces(checked, measured_));
      keep_binary(*space_, *store_, leader.candidate);
      return;
    }
    disqualify(leader.trial, *failure);
    leaders_.erase(leaders_.begin());
  }
}

void TrialRunner::keep_winners_binary() {
  const std::optional<Winner> winner = own_winner(*space_, *store_);
  for (const TimedCandidate& leader : leaders_) {
    if (winner && leader.trial.id == winner->trial.id)
      keep_binary(*space_, *store_, leader.candidate);
  }
}

std::optional<double> TrialRunner::best_microseconds() const {
  return leaders_.empty() ? std::nullopt : std::optional(leaders_.front().microseconds());
}

bool TrialRunner::is_card_unsteady() const { return widest_drift_ > kSteadyDrift; }

std::optional<Timing> TrialRunner::enter(Candidate candidate, const Features* features) {
  // A CPU is slowed by other processes, in bursts. After one, a correction would flatter a trial.
  if (trials_ % kTrialsPerDriftCheck == 0 && !space_->target.is_cpu()) follow_drift();
  std::optional<double> to_beat = best_microseconds();
  if (to_beat) *to_beat *= slowdown_;
  const Measurement measurement = measurer_->measure(candidate, to_beat);
  Trial trial = trial_of(candidate, measurement);
  trial.id = store_->add(subject_, trial);
  met_.insert(trial.id);
  ++trials_;
  const std::string decisions = to_string(decisions_of(trial));
  if (!trial.time) {
    log(LogLevel::kDebug, "trial {}: {}: {}: {}", trials_, to_string(trial.status), decisions,
        trial.message);
    rejections_->add(reason_of(measurement));
    ++failed_;
    return std::nullopt;
  }

  const Timing steady{trial.time->microseconds / slowdown_, trial.time->spread};
  log(LogLevel::kDebug, "trial {}: {:.2f} us (steady {:.2f}, estimate {:.2f}): {}", trials_,
      trial.time->microseconds, steady.microseconds,
      features != nullptr ? std::exp(features->log_microseconds) : 0.0, decisions);
  TimedCandidate timed{std::move(candidate), std::move(trial), features, steady};
  if (!drift_reference_ ||
      steady.microseconds * kUnlikeTheLeader < drift_reference_->microseconds()) {
    drift_reference_ = timed;
  }
  const auto place =
      std::ranges::upper_bound(leaders_, steady.microseconds, {}, &TimedCandidate::microseconds);
  leaders_.insert(place, std::move(timed));
  if (leaders_.size() > kLeaders) leaders_.pop_back();
  return steady;
}

void TrialRunner::follow_drift() {
  if (!drift_reference_ || drift_reference_->microseconds() <= 0) return;
  const Measurement again = measurer_->measure_again(drift_reference_->candidate, std::nullopt);
  if (again.timing) {
    // At its power limit a card's speed also jumps about, so the median of three timings is used.
    const double latest = again.timing->microseconds / drift_reference_->microseconds();
    const auto [least, most] = std::minmax(last_slowdowns_[0], last_slowdowns_[1]);
    slowdown_ = std::clamp(latest, least, most);
    last_slowdowns_ = {last_slowdowns_[1], latest};
    widest_drift_ = std::max(widest_drift_, std::abs(slowdown_ - 1));
    log(LogLevel::kDebug, "the drift reference now takes {:.3f} times as long", slowdown_);
    return;
  }
  const Trial& trial = drift_reference_->trial;
  disqualify(trial, again);
  std::erase_if(leaders_,
                [&](const TimedCandidate& leader) { return leader.trial.id == trial.id; });
  drift_reference_ = leaders_.empty() ? std::nullopt : std::optional(leaders_.front());
}

size_t TrialRunner::affordable_finalists() const {
  const Seconds each =
      kLeastPerFinalist + Seconds(kLaunchesPerFinalist * 1e-6 * best_microseconds().value_or(0));
  const Seconds left = Deadline::current().left().value_or(Seconds::max());
  return static_cast<size_t>(std::min(kFinalistsShare * (left / each), double{kLeaders}));
}

std::optional<Winner> TrialRunner::decide(const Ranking& ranking, bool with_retiming) {
  TimedCandidates before = leaders_;
  try {
    return race_and_crown(ranking, with_retiming);
  } catch (const Interrupted&) {
    leaders_ = std::move(before);
    std::erase_if(leaders_, [&](const TimedCandidate& leader) {
      return disqualified_.contains(leader.trial.id);
    });
    throw;
  }
}

std::optional<Winner> TrialRunner::race_and_crown(const Ranking& ranking, bool with_retiming) {
  const size_t affordable = std::max<size_t>(affordable_finalists(), 1);
  const bool has_retiming = with_retiming && affordable >= kRetimedCandidates;
  TimedCandidates finalists = take_contenders(
      ranking, has_retiming ? kRetimedCandidates : std::min(affordable, kFinalistsWithoutRetiming));
  if (finalists.size() > kFinalistsWithoutRetiming) {
    finalists = race(std::move(finalists), "re-timing");
    while (finalists.size() > kFinalistsAfterRetiming) finalists.pop_back();
  }
  add_incumbents(finalists);
  TimedCandidates placed = hold_final(std::move(finalists));
  while (placed.empty() && !leaders_.empty()) {
    measurer_->prepare(measured_, sizes_);
    placed = hold_final(take_contenders(ranking, kFinalistsWithoutRetiming));
  }
  if (placed.empty()) return std::nullopt;

  store_->crown(placed.front().trial.id, placed.front().time);
  unpin_winner_of_range();
  keep_binary(*space_, *store_, placed.front().candidate);
  const auto allowed = std::ranges::find_if(placed, [&](const TimedCandidate& timed) {
    return is_allowed(*space_, timed.trial.intrinsics);
  });
  if (allowed == placed.end()) return std::nullopt;
  return Winner{subject_, allowed->trial, allowed->time};
}

std::vector<Trial> TrialRunner::incumbents() const {
  std::vector<Trial> trials;
  if (std::optional<Winner> winner = own_winner(*space_, *store_))
    trials.push_back(std::move(winner->trial));
  const std::optional<Winner> allowed = best_record(*space_, *store_);
  if (allowed && std::ranges::count(trials, allowed->trial.id, &Trial::id) == 0) {
    trials.push_back(allowed->trial);
  }
  return trials;
}

TrialRunner::TimedCandidates TrialRunner::rebuilt(std::vector<Trial> trials) const {
  TimedCandidates candidates;
  for (Trial& trial : trials) {
    std::optional<Candidate> candidate = try_rebuild(*space_, trial);
    if (candidate) candidates.push_back({std::move(*candidate), std::move(trial)});
  }
  return candidates;
}

TrialRunner::TimedCandidates TrialRunner::take_contenders(const Ranking& ranking, size_t count) {
  const double reach = best_microseconds().value_or(0) * kOutOfReach;
  const auto end_of_reach =
      std::ranges::upper_bound(leaders_, reach, {}, &TimedCandidate::microseconds);
  const auto after = [&](size_t first) {
    return leaders_.begin() +
           std::min(static_cast<std::ptrdiff_t>(first), end_of_reach - leaders_.begin());
  };
  // Half of the finalists are the fastest. The others are those that the learned model ranks first,
  // since it has averaged many timings.
  std::ranges::stable_sort(
      after((count + 1) / 2), end_of_reach, {}, [&](const TimedCandidate& timed) {
        return timed.features == nullptr ? std::numeric_limits<double>::infinity()
                                         : ranking.cost(*timed.features);
      });
  TimedCandidates contenders(std::make_move_iterator(leaders_.begin()),
                             std::make_move_iterator(after(count)));
  leaders_.erase(leaders_.begin(), after(count));
  std::ranges::stable_sort(leaders_, {}, &TimedCandidate::microseconds);
  return contenders;
}

void TrialRunner::add_incumbents(TimedCandidates& finalists) {
  std::ranges::move(built_incumbents_ ? built_incumbents_->get() : rebuilt(incumbents_),
                    std::back_inserter(finalists));
  // Another tuner may have found a winner since this one began.
  std::vector<Trial> newcomers = incumbents();
  std::erase_if(newcomers, [&](const Trial& trial) { return met_.contains(trial.id); });
  std::ranges::move(rebuilt(std::move(newcomers)), std::back_inserter(finalists));
}

TrialRunner::TimedCandidates TrialRunner::race(TimedCandidates candidates, std::string_view name) {
  TimedCandidates placed;
  if (candidates.empty()) return placed;
  const auto compiled = map_to_vector(candidates, [](const auto& one) { return &one.candidate; });
  Race results;
  try {
    results = measurer_->race(compiled, false);
  } catch (const RaceInterrupted& cut) {
    for (size_t i = 0; i < cut.ours.size(); ++i) {
      if (!cut.ours[i].message.empty()) disqualify(candidates.at(i).trial, cut.ours[i]);
    }
    throw;
  }

  for (size_t i = 0; i < candidates.size(); ++i) {
    const Measurement& result = results.ours.at(i);
    if (result.timing) {
      candidates[i].time = *result.timing;
      placed.push_back(std::move(candidates[i]));
    } else {
      disqualify(candidates[i].trial, result);
    }
  }
  std::ranges::stable_sort(placed, {}, &TimedCandidate::both_ways);
  for (const TimedCandidate& timed : placed) {
    log(LogLevel::kDebug, "{}: {:.2f} us (both ways {:.2f}, alone {:.2f}): {}", name,
        timed.microseconds(), timed.both_ways(), timed.trial.time.value_or(Timing{}).microseconds,
        to_string(decisions_of(timed.trial)));
  }
  return placed;
}

TrialRunner::TimedCandidates TrialRunner::hold_final(TimedCandidates finalists) {
  TimedCandidates placed = race(std::move(finalists), "final");
  for (auto timed = placed.begin(); timed != placed.end();) {
    if (const auto failure = failure_below(timed->candidate, measured_, sizes_, measurer_)) {
      disqualify(timed->trial, *failure);
      timed = placed.erase(timed);
    } else if (is_allowed(*space_, timed->trial.intrinsics)) {
      break;
    } else {
      ++timed;
    }
  }
  return placed;
}

void TrialRunner::disqualify(const Trial& trial, const Measurement& measurement) {
  disqualify_trial(trial, measurement, *store_, *rejections_);
  disqualified_.insert(trial.id);
  ++failed_;
}

}  // namespace tilewright
