#include "search/contest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/binaries.h"
#include "search/coverage.h"
#include "search/program_facts.h"
#include "support/log.h"

namespace tilewright {
namespace {

constexpr size_t kLeaders = 32;
constexpr size_t kHeatEntrants = 14;
constexpr size_t kFinalistsFromHeat = 4;
constexpr size_t kFinalistsWithoutHeat = 6;
/// Neither noise nor a sustained load makes up for so large a difference.
constexpr double kOutOfReach = 1.2;

/// What an entrant adds to a race with the fewest rounds: its check in each case, and four
/// replays of each kind.
constexpr double kLaunchesPerEntrant = 16;
constexpr Seconds kLeastPerEntrant{0.1};
/// The rest of the time before a deadline is for the title holders, and for what was not foreseen.
constexpr double kEntrantsShare = 0.6;

constexpr int64_t kTrialsPerYardstick = 8;
constexpr double kSteadyDrift = 0.04;
/// A yardstick that the leader beats by this factor is held back by other things than the leader,
/// and drifts otherwise. It is not replaced sooner, as each replacement adds its noise for good.
constexpr double kUnlikeTheLeader = 1.2;

}  // namespace

Contest::Contest(const DesignSpace& space, Store& store, Measurer& measurer, Rejections& rejections)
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
  holders_ = title_holders();
  for (const Trial& holder : holders_) met_.insert(holder.id);
  // Nothing is compiled on cores that are being timed.
  if (!space.target.is_cpu()) defenders_.emplace([this] { return rebuilt(holders_); });
}

bool Contest::is_on_whole_range() const {
  return !sizes_.empty() && ranges_of(space_->workload) == ranges_of(measured_);
}

// A range's winner serves only if it has raced, since that is when it is checked at smaller sizes.
// A new trial may take its title before any race, so it is made a piece, which goes on serving.
void Contest::pin_winner_of_range() {
  if (!is_on_whole_range() || !store_->pieces(subject_).empty()) return;
  const std::optional<Winner> winner = own_winner(*space_, *store_);
  if (!winner || !winner->raced) return;
  store_->set_pieces(subject_, as_pieces(winner, measured_));
  pinned_ = winner->trial.id;
}

void Contest::unpin_winner_of_range() {
  if (!pinned_) return;
  const std::vector<Piece> pieces = store_->pieces(subject_);
  if (pieces.size() == 1 && pieces.front().trial.id == *pinned_) store_->set_pieces(subject_, {});
}

void Contest::check_leader_for_range() {
  if (!is_on_whole_range() || !store_->pieces(subject_).empty()) return;
  while (!leaders_.empty()) {
    const Entrant& leader = leaders_.front();
    const auto failure = failure_below(leader.candidate, measured_, sizes_, *measurer_);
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

void Contest::keep_winners_binary() {
  const std::optional<Winner> winner = own_winner(*space_, *store_);
  for (const Entrant& leader : leaders_) {
    if (winner && leader.trial.id == winner->trial.id)
      keep_binary(*space_, *store_, leader.candidate);
  }
}

std::optional<double> Contest::best_microseconds() const {
  return leaders_.empty() ? std::nullopt : std::optional(leaders_.front().microseconds());
}

bool Contest::is_card_unsteady() const { return widest_drift_ > kSteadyDrift; }

std::optional<RecordedTime> Contest::enter(Candidate candidate, const Traits* traits) {
  // A CPU is slowed by other processes, in bursts. After one, a correction would flatter a trial.
  if (trials_ % kTrialsPerYardstick == 0 && !space_->target.is_cpu()) follow_drift();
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
    count_failure(measurement);
    return std::nullopt;
  }

  const RecordedTime steady{trial.time->microseconds / slowdown_, trial.time->spread};
  log(LogLevel::kDebug, "trial {}: {:.2f} us (steady {:.2f}, physics {:.2f}): {}", trials_,
      trial.time->microseconds, steady.microseconds,
      traits != nullptr ? std::exp(traits->log_microseconds) : 0.0, decisions);
  Entrant entrant{std::move(candidate), std::move(trial), traits, steady};
  if (!yardstick_ || steady.microseconds * kUnlikeTheLeader < yardstick_->microseconds()) {
    yardstick_ = entrant;
  }
  const auto place =
      std::ranges::upper_bound(leaders_, steady.microseconds, {}, &Entrant::microseconds);
  leaders_.insert(place, std::move(entrant));
  if (leaders_.size() > kLeaders) leaders_.pop_back();
  return steady;
}

void Contest::follow_drift() {
  if (!yardstick_ || yardstick_->microseconds() <= 0) return;
  const Measurement again = measurer_->measure_again(yardstick_->candidate, std::nullopt);
  if (again.timing) {
    // At its power limit a card's speed also jumps about, so the median of three timings is used.
    const double latest = again.timing->microseconds / yardstick_->microseconds();
    const auto [least, most] = std::minmax(last_slowdowns_[0], last_slowdowns_[1]);
    slowdown_ = std::clamp(latest, least, most);
    last_slowdowns_ = {last_slowdowns_[1], latest};
    widest_drift_ = std::max(widest_drift_, std::abs(slowdown_ - 1));
    log(LogLevel::kDebug, "the yardstick now takes {:.3f} times as long", slowdown_);
    return;
  }
  const Trial& trial = yardstick_->trial;
  disqualify(trial, again);
  std::erase_if(leaders_, [&](const Entrant& leader) { return leader.trial.id == trial.id; });
  yardstick_ = leaders_.empty() ? std::nullopt : std::optional(leaders_.front());
}

size_t Contest::affordable_entrants() const {
  const Seconds each =
      kLeastPerEntrant + Seconds(kLaunchesPerEntrant * 1e-6 * best_microseconds().value_or(0));
  const Seconds left = Deadline::current().left().value_or(Seconds::max());
  return static_cast<size_t>(std::min(kEntrantsShare * (left / each), double{kLeaders}));
}

std::optional<Winner> Contest::decide(const Ranking& ranking, bool with_heat) {
  Entrants before = leaders_;
  try {
    return race_and_crown(ranking, with_heat);
  } catch (const Interrupted&) {
    leaders_ = std::move(before);
    std::erase_if(leaders_,
                  [&](const Entrant& leader) { return disqualified_.contains(leader.trial.id); });
    throw;
  }
}

std::optional<Winner> Contest::race_and_crown(const Ranking& ranking, bool with_heat) {
  const size_t affordable = std::max<size_t>(affordable_entrants(), 1);
  const bool has_heat = with_heat && affordable >= kHeatEntrants;
  Entrants finalists = take_contenders(
      ranking, has_heat ? kHeatEntrants : std::min(affordable, kFinalistsWithoutHeat));
  if (finalists.size() > kFinalistsWithoutHeat) {
    finalists = race(std::move(finalists), "heat");
    while (finalists.size() > kFinalistsFromHeat) finalists.pop_back();
  }
  add_title_holders(finalists);
  Entrants placed = hold_final(std::move(finalists));
  while (placed.empty() && !leaders_.empty()) {
    measurer_->prepare(measured_, sizes_);
    placed = hold_final(take_contenders(ranking, kFinalistsWithoutHeat));
  }
  if (placed.empty()) return std::nullopt;

  store_->crown(placed.front().trial.id, placed.front().time);
  unpin_winner_of_range();
  keep_binary(*space_, *store_, placed.front().candidate);
  const auto allowed = std::ranges::find_if(placed, [&](const Entrant& entrant) {
    return is_allowed(*space_, entrant.trial.intrinsics);
  });
  if (allowed == placed.end()) return std::nullopt;
  return Winner{subject_, allowed->trial, allowed->time};
}

std::vector<Trial> Contest::title_holders() const {
  std::vector<Trial> holders;
  if (std::optional<Winner> winner = own_winner(*space_, *store_))
    holders.push_back(std::move(winner->trial));
  const std::optional<Winner> allowed = best_record(*space_, *store_);
  if (allowed && std::ranges::count(holders, allowed->trial.id, &Trial::id) == 0) {
    holders.push_back(allowed->trial);
  }
  return holders;
}

Contest::Entrants Contest::rebuilt(std::vector<Trial> trials) const {
  Entrants entrants;
  for (Trial& trial : trials) {
    std::optional<Candidate> candidate = try_rebuild(*space_, trial);
    if (candidate) entrants.push_back({std::move(*candidate), std::move(trial)});
  }
  return entrants;
}

Contest::Entrants Contest::take_contenders(const Ranking& ranking, size_t count) {
  const double reach = best_microseconds().value_or(0) * kOutOfReach;
  const auto end_of_reach = std::ranges::upper_bound(leaders_, reach, {}, &Entrant::microseconds);
  const auto after = [&](size_t first) {
    return leaders_.begin() +
           std::min(static_cast<std::ptrdiff_t>(first), end_of_reach - leaders_.begin());
  };
  // Half get in by their own time. The others are the model's, which has averaged many timings.
  std::ranges::stable_sort(after((count + 1) / 2), end_of_reach, {}, [&](const Entrant& entrant) {
    return entrant.traits == nullptr ? std::numeric_limits<double>::infinity()
                                     : ranking.cost(*entrant.traits);
  });
  Entrants contenders(std::make_move_iterator(leaders_.begin()),
                      std::make_move_iterator(after(count)));
  leaders_.erase(leaders_.begin(), after(count));
  std::ranges::stable_sort(leaders_, {}, &Entrant::microseconds);
  return contenders;
}

void Contest::add_title_holders(Entrants& finalists) {
  std::ranges::move(defenders_ ? defenders_->get() : rebuilt(holders_),
                    std::back_inserter(finalists));
  // Another tuner may have found a winner since this one began.
  std::vector<Trial> newcomers = title_holders();
  std::erase_if(newcomers, [&](const Trial& trial) { return met_.contains(trial.id); });
  std::ranges::move(rebuilt(std::move(newcomers)), std::back_inserter(finalists));
}

Contest::Entrants Contest::race(Entrants entrants, std::string_view name) {
  Entrants placed;
  if (entrants.empty()) return placed;
  std::vector<const Candidate*> candidates;
  candidates.reserve(entrants.size());
  for (const Entrant& entrant : entrants) candidates.push_back(&entrant.candidate);
  Race results;
  try {
    results = measurer_->race(candidates, false);
  } catch (const RaceInterrupted& cut) {
    for (size_t i = 0; i < cut.ours.size(); ++i) {
      if (!cut.ours[i].message.empty()) disqualify(entrants.at(i).trial, cut.ours[i]);
    }
    throw;
  }

  for (size_t i = 0; i < entrants.size(); ++i) {
    const Measurement& result = results.ours.at(i);
    if (result.timing) {
      entrants[i].time = recorded(*result.timing);
      entrants[i].both_ways =
          std::sqrt(result.timing->microseconds * result.timing->apart_or_not());
      placed.push_back(std::move(entrants[i]));
    } else {
      disqualify(entrants[i].trial, result);
    }
  }
  std::ranges::stable_sort(placed, {}, &Entrant::both_ways);
  for (const Entrant& entrant : placed) {
    log(LogLevel::kDebug, "{}: {:.2f} us (both ways {:.2f}, alone {:.2f}): {}", name,
        entrant.microseconds(), entrant.both_ways,
        entrant.trial.time.value_or(RecordedTime{}).microseconds,
        to_string(decisions_of(entrant.trial)));
  }
  return placed;
}

Contest::Entrants Contest::hold_final(Entrants finalists) {
  Entrants placed = race(std::move(finalists), "final");
  for (auto entrant = placed.begin(); entrant != placed.end();) {
    if (const auto failure = failure_below(entrant->candidate, measured_, sizes_, *measurer_)) {
      disqualify(entrant->trial, *failure);
      entrant = placed.erase(entrant);
    } else if (is_allowed(*space_, entrant->trial.intrinsics)) {
      break;
    } else {
      ++entrant;
    }
  }
  return placed;
}

void Contest::disqualify(const Trial& trial, const Measurement& measurement) {
  log(LogLevel::kWarning, "a kernel that was right has now failed: {}: {}",
      to_string(decisions_of(trial)), measurement.message);
  store_->disqualify(trial.id, status_of(measurement.verdict), measurement.message);
  disqualified_.insert(trial.id);
  count_failure(measurement);
}

void Contest::count_failure(const Measurement& measurement) {
  ++failed_;
  rejections_->add(
      fmt::format("{}: {}", to_string(status_of(measurement.verdict)), measurement.message));
}

}  // namespace tilewright
