#include "search/point_search.h"

#include <map>
#include <utility>

#include "search/contest.h"
#include "search/hints.h"
#include "support/log.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

/// Past its time, an exploration waits so long for the candidates that are being compiled.
constexpr Seconds kWaitForLateBuilds{3};
/// So close to its deadline, a search with nothing to show waits no more for the default schedule.
constexpr Seconds kTimeToMeasure{1.5};
/// Past its time, a search with nothing to show goes on until so many candidates have not built.
constexpr int64_t kFruitlessInOvertime = 16;
constexpr int64_t kTrialsForConfidence = 80;
/// Kernels this long hold a card at its power limit, where they rank otherwise than when timed
/// alone.
constexpr double kLongKernelMicroseconds = 100;

/// Stored times say nothing of a user's own arrays, so with those any kernel may be timed again.
std::vector<Trial> known_trials(const DesignSpace& space, const Store& store,
                                const Measurer& measurer) {
  return measurer.timed_files().empty() ? trials_of(space, store) : std::vector<Trial>();
}

class Search {
 public:
  Search(const DesignSpace& space, Store& store, Measurer& measurer, const TuneOptions& options,
         const Experience& experience, bool races)
      : space_(&space),
        store_(&store),
        options_(&options),
        subject_(subject_of(space)),
        resumed_(space.whole ? best_record(space, store).has_value()
                             : !best_pieces(space, store).empty()),
        races_(races),
        end_(end_of(options, races)),
        budget_(options, races),
        model_(experience.model),
        contest_(space, store, measurer, rejections_),
        proposer_(space, *model_, rejections_, known_trials(space, store, measurer), options.seed,
                  experience.hints) {}

  Outcome run(int threads) {
    Pipeline pipeline(proposer_, threads, options_->trials, space_->target.is_cpu());
    Outcome outcome;
    const bool has_ended =
        finishes(Deadline::current(), [&] { outcome.ending = measure_until_done(pipeline); });
    if (!has_ended) outcome.ending = ending_by_deadline();
    pipeline.stop();
    log(LogLevel::kDebug, "{} after {:.1f} s", to_string(outcome.ending),
        Seconds(Clock::now() - start_).count());
    store_default_time();
    conclude(outcome);
    outcome.ranked = proposer_.ranked();
    outcome.trials = contest_.trials();
    outcome.failed = contest_.failed();
    outcome.rejections = rejections_.counted();
    if (outcome.best && !outcome.rejections.empty()) {
      log(outcome.ending == Ending::kExhausted || outcome.failed > 0 ? LogLevel::kInfo
                                                                     : LogLevel::kDebug,
          "candidates were dropped because:{}", to_string(outcome.rejections));
    }
    return outcome;
  }

 private:
  static Deadline end_of(const TuneOptions& options, bool races) {
    if (!options.time) return Deadline::current();
    return Deadline::current().within(*options.time + kGrace +
                                      (races ? Seconds() : kWaitForLateBuilds));
  }

  /// A search must not leave a winner that is slower than no search would give.
  bool may_end(const Pipeline& pipeline) const {
    return resumed_ || (contest_.trials() > 0 && !pipeline.owes_first()) ||
           proposer_.fruitless() >= kFruitlessInOvertime;
  }

  /// With no race to hold, the candidates that are being compiled when the time ends are still
  /// measured: the slowest to compile, such as wide balanced tiles, are often the best for a range.
  Ending measure_until_done(Pipeline& pipeline) {
    std::optional<Ending> reached;
    while (true) {
      const Deadline::Scope scope(may_end(pipeline) ? end_ : Deadline::current());
      if (auto proposal = pipeline.next(kDeadlineInterval)) measure(std::move(*proposal));
      const Progress progress{contest_.trials(), contest_.failed(), contest_.best_microseconds(),
                              Clock::now() - start_};
      if (options_->on_progress && !options_->on_progress(progress)) return Ending::kCancelled;
      const auto ending = budget_.ending(progress.elapsed, [this] { return may_gain(); });
      if (ending && may_end(pipeline)) {
        // A measurement that the deadline cuts short costs the next search its worker.
        if (races_ || end_.left().value_or(Seconds::max()) < kGrace) return *ending;
        reached = ending;
        pipeline.close();
      } else if (ending == Ending::kTime) {
        pipeline.end_batch(Deadline::current().left().value_or(Seconds::max()) > kTimeToMeasure);
      }
      check_deadline();
      if (pipeline.drained()) return reached.value_or(Ending::kExhausted);
    }
  }

  void conclude(Outcome& outcome) {
    if (races_ && outcome.ending != Ending::kCancelled) {
      Random unused(0);
      const bool is_unsteady =
          contest_.is_card_unsteady() || contest_.best_microseconds() > kLongKernelMicroseconds;
      bool has_raced = false;
      finishes(end_, [&] {
        if (contest_.affordable_entrants() == 0) return;
        outcome.best = contest_.decide(model_->draw(0, unused), budget_.wants_heat(is_unsteady));
        has_raced = true;
      });
      if (has_raced) return;
      outcome.ending = ending_by_deadline();
    }
    finishes_despite_cancel(kGraceForChecks, [&] { contest_.check_leader_for_range(); });
    if (!races_) return;
    contest_.keep_winners_binary();
    outcome.best = best_record(*space_, *store_);
  }

  /// With few trials behind it, the model cannot tell that nothing is left to gain.
  bool may_gain() const {
    return contest_.trials() < kTrialsForConfidence || proposer_.expects_gain();
  }

  void measure(Proposal proposal) {
    const Traits& traits = proposal.member->traits;
    const auto began = Clock::now();
    const auto time = contest_.enter(std::move(proposal.candidate), &traits);
    budget_.note(time ? std::optional(time->microseconds) : std::nullopt, Clock::now() - began);
    if (time) {
      model_->learn_time(traits, time->microseconds);
      times_.emplace(proposal.member, *time);
    } else {
      model_->learn_failure(traits);
    }
  }

  void store_default_time() {
    const auto timed = times_.find(proposer_.default_member());
    if (timed == times_.end()) return;
    store_->set_baseline(subject_, {.kind = Baseline::Kind::kDefaultSchedule,
                                    .sizes = timed_sizes(space_->workload),
                                    .time = timed->second});
  }

  Clock::time_point start_ = Clock::now();
  const DesignSpace* space_;
  Store* store_;
  const TuneOptions* options_;
  Subject subject_;
  bool resumed_;
  bool races_;
  /// For all that follows the first candidate.
  Deadline end_;
  Budget budget_;
  Rejections rejections_;
  CostModel* model_;
  // Before the proposer, so that the measurer prepares while the stored trials are read.
  Contest contest_;
  Proposer proposer_;
  std::map<const Member*, RecordedTime> times_;
};

}  // namespace

Outcome search_at_largest(const DesignSpace& space, Store& store, Measurer& measurer,
                          const TuneOptions& options, int threads) {
  Outcome outcome;
  const bool has_started = finishes(Deadline::current(), [&] {
    CostModel model;
    const Experience experience{&model, hints_from_other_workloads(space, store)};
    outcome = Search(space, store, measurer, options, experience, /*races=*/true).run(threads);
  });
  return has_started ? outcome
                     : Outcome{.best = best_record(space, store), .ending = ending_by_deadline()};
}

Outcome explore_at_largest(const DesignSpace& space, Store& store, Measurer& measurer,
                           const TuneOptions& options, int threads, const Experience& experience) {
  Outcome outcome;
  const bool has_started = finishes(Deadline::current(), [&] {
    outcome = Search(space, store, measurer, options, experience, /*races=*/false).run(threads);
  });
  return has_started ? outcome : Outcome{.ending = ending_by_deadline()};
}

}  // namespace tilewright
