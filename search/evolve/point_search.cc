#include "search/evolve/point_search.h"

#include <map>
#include <utility>

#include "search/evolve/builder_pool.h"
#include "search/evolve/trial_runner.h"
#include "search/evolve/warm_start.h"
#include "support/log.h"

namespace tilewright {
namespace {

using Clock = std::chrono::steady_clock;

/// Past its time, an exploration waits so long for the candidates that are being compiled.
constexpr Seconds kWaitForLateBuilds{3};
/// So close to its deadline, a search with no trial yet waits no more for the default schedule.
constexpr Seconds kTimeToMeasure{1.5};
/// Past its time, a search with no trial yet goes on until so many candidates have not built.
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
        runner_(space, store, measurer, rejections_),
        proposer_(space, *model_, rejections_, known_trials(space, store, measurer), options.seed,
                  experience.warm_starts) {}

  Outcome run(int threads) {
    BuilderPool builders(proposer_, threads, options_->trials, space_->target.is_cpu());
    Outcome outcome;
    const bool has_ended =
        finishes(Deadline::current(), [&] { outcome.ending = measure_until_done(builders); });
    if (!has_ended) outcome.ending = ending_by_deadline();
    builders.stop();
    log(LogLevel::kDebug, "{} after {:.1f} s", to_string(outcome.ending),
        Seconds(Clock::now() - start_).count());
    store_default_time();
    conclude(outcome);
    outcome.ranked = proposer_.ranked();
    outcome.trials = runner_.trials();
    outcome.failed = runner_.failed();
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
  bool may_end(const BuilderPool& builders) const {
    return resumed_ || (runner_.trials() > 0 && !builders.owes_first()) ||
           proposer_.fruitless() >= kFruitlessInOvertime;
  }

  /// With no race to hold, the candidates that are being compiled when the time ends are still
  /// measured: the slowest to compile, such as wide balanced tiles, are often the best for a range.
  Ending measure_until_done(BuilderPool& builders) {
    std::optional<Ending> reached;
    while (true) {
      const Deadline::Scope scope(may_end(builders) ? end_ : Deadline::current());
      if (auto proposal = builders.next(kDeadlineInterval)) measure(std::move(*proposal));
      const Progress progress{runner_.trials(), runner_.failed(), runner_.best_microseconds(),
                              Clock::now() - start_};
      if (options_->on_progress && !options_->on_progress(progress)) return Ending::kCancelled;
      const auto ending = budget_.ending(progress.elapsed, [this] { return may_gain(); });
      if (ending && may_end(builders)) {
        // A measurement that the deadline cuts short costs the next search its worker.
        if (races_ || end_.left().value_or(Seconds::max()) < kGrace) return *ending;
        reached = ending;
        builders.close();
      } else if (ending == Ending::kTime) {
        builders.end_batch(Deadline::current().left().value_or(Seconds::max()) > kTimeToMeasure);
      }
      check_deadline();
      if (builders.drained()) return reached.value_or(Ending::kExhausted);
    }
  }

  void conclude(Outcome& outcome) {
    if (races_ && outcome.ending != Ending::kCancelled) {
      Random unused(0);
      const bool is_unsteady =
          runner_.is_card_unsteady() || runner_.best_microseconds() > kLongKernelMicroseconds;
      bool has_raced = false;
      finishes(end_, [&] {
        if (runner_.affordable_finalists() == 0) return;
        outcome.best = runner_.decide(model_->draw(0, unused), budget_.wants_retiming(is_unsteady));
        has_raced = true;
      });
      if (has_raced) return;
      outcome.ending = ending_by_deadline();
    }
    finishes_despite_cancel(kGraceForChecks, [&] { runner_.check_leader_for_range(); });
    if (!races_) return;
    runner_.keep_winners_binary();
    outcome.best = best_record(*space_, *store_);
  }

  /// With few trials behind it, the model cannot tell that nothing is left to gain.
  bool may_gain() const {
    return runner_.trials() < kTrialsForConfidence || proposer_.expects_gain();
  }

  void measure(Proposal proposal) {
    const Features& features = proposal.individual->features;
    const auto began = Clock::now();
    const auto time = runner_.enter(std::move(proposal.candidate), &features);
    budget_.note(time ? std::optional(time->microseconds) : std::nullopt, Clock::now() - began);
    if (time) {
      model_->learn_time(features, time->microseconds);
      times_.emplace(proposal.individual, *time);
    } else {
      model_->learn_failure(features);
    }
  }

  void store_default_time() {
    const auto timed = times_.find(proposer_.default_individual());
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
  LearnedModel* model_;
  // Before the proposer, so that the measurer prepares while the stored trials are read.
  TrialRunner runner_;
  Proposer proposer_;
  std::map<const Individual*, Timing> times_;
};

}  // namespace

Outcome search_at_largest(const DesignSpace& space, Store& store, Measurer& measurer,
                          const TuneOptions& options, int threads, const Experience* experience) {
  const bool races = experience == nullptr;
  Outcome outcome;
  const bool has_started = finishes(Deadline::current(), [&] {
    LearnedModel model;
    const Experience known =
        races ? Experience{&model, warm_starts_from_other_workloads(space, store)} : *experience;
    outcome = Search(space, store, measurer, options, known, races).run(threads);
  });
  if (has_started) return outcome;
  return {.best = races ? best_record(space, store) : std::nullopt, .ending = ending_by_deadline()};
}

}  // namespace tilewright
