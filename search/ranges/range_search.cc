#include "search/ranges/range_search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <span>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "schedule/queries.h"
#include "search/evolve/builder_pool.h"
#include "search/ranges/dispatch_table.h"
#include "search/ranges/sample_sizes.h"
#include "support/log.h"

namespace tilewright {
namespace {

// With no limit, the searches at the sample sizes take about 45 s together.
constexpr int64_t kMostSamples = 16;
constexpr int64_t kTrialsPerSample = 64;
/// No candidate is begun after this. Those of wide balanced tiles may take as long again to
/// compile.
constexpr Seconds kLongestSample{2};
/// With limits, each sample size gets at least this much of them.
constexpr int64_t kFewestTrialsPerSample = 16;
constexpr Seconds kShortestSample{1.5};
/// The end of a time limit that is kept for what follows a stage: a share of it, and at least a
/// time.
struct Reserve {
  double share = 0;
  Seconds least{};

  Seconds begins_in(Seconds time) const { return time - std::max(time * share, least); }
};
constexpr Reserve kAfterSearches{0.28, Seconds(2.5)};
constexpr Reserve kAfterProbes{0.1, Seconds(1.2)};
/// A lone search's share of the time, if its winner is then to be compared with stored pieces.
constexpr double kLoneSearchShare = 0.5;
constexpr Seconds kUsualTime{60};
constexpr int64_t kProbesPerSample = 2;

/// The candidates for the dispatch table from a sample size are its fastest kernel and, of those
/// that are nearly as fast, the one that should be fastest at each of these sets of its multiples.
constexpr double kNearlyAsFast = 1.15;
constexpr std::array kSurroundings{std::array{0.7, 0.85, 1.0}, std::array{1.0, 1.15, 1.3}};
/// So many of those are tried first at the next sizes beside it.
constexpr size_t kWarmStartsPerNeighbour = 2;

int64_t samples_within(const TuneOptions& options, Interval range) {
  int64_t count = std::min(kMostSamples, range.max - range.min);
  if (options.trials) count = std::min(count, *options.trials / kFewestTrialsPerSample);
  if (options.time) {
    const double affordable = kAfterSearches.begins_in(*options.time) / kShortestSample;
    count = static_cast<int64_t>(std::min(static_cast<double>(count), affordable));
  }
  return std::max<int64_t>(count, 1);
}

class RangeSearch {
 public:
  RangeSearch(const DesignSpace& space, Store& store, Measurer& measurer,
              const TuneOptions& options, int threads)
      : space_(&space),
        store_(&store),
        measurer_(&measurer),
        options_(&options),
        threads_(threads),
        axis_(leading_axis(space.workload)),
        range_(ranges_of(space.workload)[axis_]),
        planned_(samples_within(options, range_)) {}

  Outcome run() {
    const auto work = [this] { planned_ == 1 ? search_once() : search_at_samples(); };
    if (!finishes(Deadline::current(), work)) total_.ending = ending_by_deadline();
    total_.pieces = pieces_.empty() ? best_pieces(*space_, *store_) : pieces_;
    total_.best.reset();
    if (!total_.pieces.empty()) total_.best = as_winner(subject_of(*space_), total_.pieces.back());
    return std::move(total_);
  }

  void offer(const Trial& trial) {
    const size_t stored = store_->pieces(subject_of(*space_)).size();
    if (stored == 0) return;
    candidates_ = {trial};
    arrange(static_cast<int64_t>(stored));
  }

 private:
  /// Of one sample size.
  struct Findings {
    std::vector<Trial> candidates;
    /// Those of them that apply to the whole range, there, and their times at the sample size.
    std::vector<std::pair<Schedule, double>> kernels;
  };

  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }
  Seconds allowed() const {
    return options_->time.value_or(options_->trials ? Seconds::max() : kUsualTime);
  }
  /// A narrowed range keeps two values.
  int64_t least_sample_size() const { return range_.min + 1; }

  /// A deadline at the start of that reserve, plus kGrace.
  Deadline deadline_before(const Reserve& reserve) const {
    if (!options_->time) return Deadline::current();
    return Deadline::current().within(reserve.begins_in(*options_->time) + kGrace - elapsed());
  }

  /// For a budget with room for one search, which is at the largest size.
  void search_once() {
    TuneOptions limits = *options_;
    if (limits.time && store_->pieces(subject_of(*space_)).size() > 1)
      *limits.time *= kLoneSearchShare;
    total_ = search_at_largest(*space_, *store_, *measurer_, limits, threads_);
    if (total_.ending == Ending::kCancelled) return;
    if (!total_.best) return arrange(0);
    offer(total_.best->trial);
    if (pieces_.empty()) let_winner_replace_lone_piece();
  }

  /// For when there was no time to compare the winner with the stored piece over the range. A piece
  /// that was found at the largest size is no faster there than the winner of a race.
  void let_winner_replace_lone_piece() {
    const std::vector<Piece> stored = store_->pieces(subject_of(*space_));
    const std::optional<Winner> winner = own_winner(*space_, *store_);
    if (stored.size() == 1 && winner && winner->raced &&
        stored.front().trial.size_range == winner->trial.size_range) {
      store_->set_pieces(subject_of(*space_), {});
    }
  }

  void search_at_samples() {
    if (options_->time) total_.ending = Ending::kTime;
    if (options_->trials) total_.ending = Ending::kTrials;
    for (std::optional<int64_t> size = range_.max; size; size = next_size()) {
      search_at(*size);
      if (total_.ending == Ending::kCancelled || !samples_.at(range_.max).microseconds) return;
    }
    for (const auto& [size, found] : findings_) {
      std::ranges::copy(found.candidates, std::back_inserter(candidates_));
    }
    arrange(searches_ * kProbesPerSample);
  }

  /// The time at `size` of the best of the sample sizes' kernels, by the analytical model and each
  /// one's time.
  double foreseen_at(int64_t size) const {
    double best = std::numeric_limits<double>::infinity();
    for (const auto& [home, found] : findings_) {
      for (const auto& [kernel, microseconds] : found.kernels) {
        best = std::min(best, microseconds * estimate_at(kernel, size) / estimate_at(kernel, home));
      }
    }
    return best;
  }

  std::optional<int64_t> next_size() const {
    const bool has_time = elapsed() + kShortestSample / 2 < kAfterSearches.begins_in(allowed());
    if (searches_ == planned_ || !has_time) return std::nullopt;
    return next_sample_size(samples_, least_sample_size(),
                            [this](int64_t size) { return foreseen_at(size); });
  }

  TuneOptions limits_of_next_sample() {
    const int64_t left = planned_ - searches_;
    TuneOptions limits = *options_;
    if (options_->trials)
      limits.trials = std::max<int64_t>((*options_->trials - total_.trials) / left, 1);
    if (options_->time) limits.time = (kAfterSearches.begins_in(allowed()) - elapsed()) / left;
    if (!options_->trials && !options_->time) {
      // The first also waits for the worker, and starts with no experience.
      const int64_t shares = samples_.empty() ? 2 : 1;
      limits.trials = shares * kTrialsPerSample;
      limits.time = shares * kLongestSample;
    }
    limits.on_progress = [this](const Progress& progress) { return report(progress); };
    return limits;
  }

  /// Adds what the earlier sample sizes did. The best time is that at the largest sizes.
  bool report(const Progress& current) const {
    if (!options_->on_progress) return true;
    return options_->on_progress(
        {total_.trials + current.trials, total_.failed + current.failed,
         samples_.empty() ? current.best_microseconds : samples_.at(range_.max).microseconds,
         elapsed()});
  }

  /// The candidates of the sample sizes on either side.
  std::vector<Decisions> warm_starts_for(int64_t size) const {
    std::vector<const Findings*> neighbours;
    const auto [here, above] = findings_.equal_range(size);
    if (above != findings_.end()) neighbours.push_back(&above->second);
    if (here != findings_.begin()) neighbours.push_back(&std::prev(here)->second);
    std::vector<Decisions> warm_starts;
    for (size_t rank = 0; rank < kWarmStartsPerNeighbour; ++rank) {
      for (const Findings* found : neighbours) {
        if (rank < found->candidates.size())
          warm_starts.push_back(decisions_of(found->candidates[rank]));
      }
    }
    return warm_starts;
  }

  void search_at(int64_t size) {
    log(LogLevel::kDebug, "searching at the size {}, after {:.1f} s", size, elapsed().count());
    const DesignSpace part = narrowed(*space_, axis_, size);
    const Experience experience{&model_, warm_starts_for(size)};
    const Outcome outcome = [&] {
      // The first search gives the range its first kernel, however long that takes.
      const Deadline::Scope scope(samples_.empty() ? Deadline::current()
                                                   : deadline_before(kAfterSearches));
      return search_at_largest(part, *store_, *measurer_, limits_of_next_sample(), threads_,
                               &experience);
    }();
    model_.turn_to_other_sizes();
    total_.ranked += outcome.ranked;
    total_.trials += outcome.trials;
    total_.failed += outcome.failed;
    if (samples_.empty()) total_.rejections = outcome.rejections;
    if (outcome.ending == Ending::kCancelled) total_.ending = outcome.ending;

    ++searches_;
    SampleSize& sample = samples_[size];
    ++sample.searches;
    const std::vector<Trial> trials = fastest_trials(part, *store_);
    if (trials.empty()) return;
    sample.microseconds = trials.front().time.value().microseconds;
    Findings& found = findings_[size] = {candidates_among(trials, size)};
    for (const Trial& candidate : found.candidates) {
      try {
        found.kernels.emplace_back(on_whole_range(candidate), candidate.time.value().microseconds);
      } catch (const Error& error) {
        log(LogLevel::kDebug, "a winner does not apply to the whole range: {}", error.what());
      }
    }
  }

  /// Throws if it does not apply there, or does not fit the target.
  Schedule on_whole_range(const Trial& trial) const {
    Schedule schedule = replay(parse_trace(trial.trace).steps, space_->workload, space_->target);
    estimate_at(schedule, range_.max);
    return schedule;
  }

  double estimate_at(const Schedule& schedule, int64_t size) const {
    std::vector<int64_t> sizes = largest_sizes(program_of(schedule));
    sizes[axis_] = std::clamp(size, least_sample_size(), range_.max);
    return space_->estimate(schedule, sizes).seconds;
  }

  /// The logarithm of a trial's times at those `shares` of its `size`, summed, by the analytical
  /// model.
  double foreseen_around(const Trial& trial, int64_t size, std::span<const double> shares) const {
    double sum = 0;
    try {
      const Schedule schedule = on_whole_range(trial);
      const double scale = trial.time.value().microseconds / estimate_at(schedule, size);
      for (const double share : shares) {
        sum += std::log(scale *
                        estimate_at(schedule, std::llround(share * static_cast<double>(size))));
      }
    } catch (const Error& error) {
      log(LogLevel::kDebug, "a kernel does not apply to the whole range: {}", error.what());
      return std::numeric_limits<double>::infinity();
    }
    return sum;
  }

  /// The fastest first.
  std::vector<Trial> candidates_among(std::span<const Trial> trials, int64_t size) const {
    const double limit = kNearlyAsFast * trials.front().time.value().microseconds;
    const std::span close(trials.begin(), std::ranges::find_if(trials, [&](const Trial& trial) {
                            return trial.time.value().microseconds > limit;
                          }));
    std::vector<Trial> candidates{trials.front()};
    for (const auto& shares : kSurroundings) {
      std::vector<double> times;
      for (const Trial& trial : close) times.push_back(foreseen_around(trial, size, shares));
      const Trial& best = close[std::ranges::min_element(times) - times.begin()];
      if (std::ranges::count(candidates, best.id, &Trial::id) == 0) candidates.push_back(best);
    }
    return candidates;
  }

  void arrange(int64_t probes) {
    const Subject subject = subject_of(*space_);
    const std::vector<Piece> stored = store_->pieces(subject);
    bool may_replace = true;
    for (const Piece& piece : stored) {
      if (!is_usable(*space_, piece.trial)) {
        may_replace = false;
      } else if (std::ranges::count(candidates_, piece.trial.id, &Trial::id) == 0) {
        candidates_.push_back(piece.trial);
      }
    }
    log(LogLevel::kDebug, "comparing {} kernels, after {:.1f} s", candidates_.size(),
        elapsed().count());
    Rejections rejections;
    DispatchTable table(*space_, axis_, *store_, *measurer_, rejections);
    const bool has_stored_pieces = enlist(table, stored);
    if (has_stored_pieces) pick_pieces(table, probes, /*may_be_partial=*/stored.size() < 2);
    if (Deadline::current().has_passed()) total_.ending = ending_by_deadline();
    total_.failed += table.failed();
    std::ranges::copy(rejections.counted(), std::back_inserter(total_.rejections));
    // A search among fewer instructions does not unseat what a wider one has found.
    if (may_replace && !pieces_.empty()) store_->set_pieces(subject, pieces_);
  }

  /// False if the time did not allow for a stored piece, without which the range might get worse.
  bool enlist(DispatchTable& table, const std::vector<Piece>& stored) const {
    const Deadline::Scope scope(stored.empty() ? Deadline::current()
                                               : deadline_before(kAfterProbes));
    const std::set<TrialId> missed = table.enlist(candidates_, threads_);
    return std::ranges::none_of(
        stored, [&](const Piece& piece) { return missed.contains(piece.trial.id); });
  }

  void pick_pieces(DispatchTable& table, int64_t probes, bool may_be_partial) {
    finishes(Deadline::current(), [&] {
      for (; probes > 0 && elapsed() < kAfterProbes.begins_in(allowed()) && table.probe();
           --probes) {
        if (!samples_.empty() && !report({})) break;
      }
    });
    const bool has_settled = finishes_despite_cancel(kGraceForChecks, [&] {
      pieces_ = table.settle();
      if (pieces_.empty()) pieces_ = settle_with_reserves(table);
    });
    if (has_settled || !may_be_partial) return;
    // The forecasts run the analytical model, which a deadline that has passed might interrupt.
    const Deadline::Scope unlimited{Deadline()};
    pieces_ = table.checked_pieces();
  }

  /// If every candidate has failed, the other trials at the largest size get their turn.
  std::vector<Piece> settle_with_reserves(DispatchTable& table) const {
    for (const Trial& reserve : fastest_trials(*space_, *store_)) {
      table.enlist({reserve}, 1);
      check_deadline();
      if (std::vector<Piece> pieces = table.settle(); !pieces.empty()) return pieces;
    }
    return {};
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const DesignSpace* space_;
  Store* store_;
  Measurer* measurer_;
  const TuneOptions* options_;
  int threads_;
  size_t axis_;
  Interval range_;
  int64_t planned_;

  LearnedModel model_;
  int64_t searches_ = 0;
  std::map<int64_t, SampleSize> samples_;
  std::map<int64_t, Findings> findings_;
  std::vector<Trial> candidates_;
  Outcome total_{.ending = Ending::kConverged};
  std::vector<Piece> pieces_;
};

}  // namespace

Outcome search_range(const DesignSpace& space, Store& store, Measurer& measurer,
                     const TuneOptions& options, int threads) {
  return RangeSearch(space, store, measurer, options, threads).run();
}

void offer_to_pieces(const DesignSpace& space, Store& store, Measurer& measurer,
                     const Trial& trial) {
  const TuneOptions no_limits;
  RangeSearch(space, store, measurer, no_limits, compile_threads()).offer(trial);
}

}  // namespace tilewright
