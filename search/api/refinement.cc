// The second phase of `tune_model`: searches where the model's time is.
//
// Turning the device to another workload costs as much as a few trials. So a task's candidates are
// built in rounds, and each round is measured in one go beside the task's kernel, while the threads
// build the next rounds.

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <memory>
#include <utility>

#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/api/model_phases.h"
#include "search/api/pipeline.h"
#include "search/measure/verify.h"
#include "search/ranges/default_table.h"
#include "search/ranges/dispatch_table.h"
#include "search/records/binaries.h"
#include "support/log.h"

namespace tilewright {
namespace {

constexpr int kCandidatesOfRound = 8;
/// No round is begun with less time left. The builds that are not done when the second of these is
/// left are given up, so that the others can be measured.
constexpr Seconds kShortestRound{1};
constexpr Seconds kTimeToMeasureRound{0.3};

/// No kernel takes less, whatever its roofline.
constexpr double kLaunchMicroseconds = 2;
/// The roofline is only typical on a CPU, and counts no cache, so some share of any time is open.
constexpr double kLeastOpenShare = 0.05;
/// A first round is expected to save this share of a kernel's time above its roofline. Each round
/// then leaves a part of that hope: the first if it has found a faster kernel.
constexpr double kShareSaved = 0.2;
constexpr double kHopeAfterWin = 0.7;
constexpr double kHopeAfterLoss = 0.4;
/// A round must be expected to save this share of the model's time, and this much of each launch.
constexpr double kWorthwhileShare = 0.0005;
constexpr double kWorthwhileMicroseconds = 0.1;

/// A challenger must take less than this share of the kernel's time: alone, and then in a race.
constexpr double kBeyondGpuNoise = 0.98;
constexpr double kBeyondCpuNoise = 0.95;
/// In a range, it then serves from this share of the task's size up to that size.
constexpr double kNearbyShare = 0.85;

/// The candidates that are built for one visit of the device.
struct Round {
  std::mutex mutex;
  std::vector<Proposal> proposals;
  int unbuilt = kCandidatesOfRound;
};

/// The search of one task, at its sizes.
class TaskSearch {
 public:
  TaskSearch(TaskState& state, Store& store, Measurer& measurer)
      : state_(&state),
        store_(&store),
        measurer_(&measurer),
        space_(narrowed_to(state.space(), state.task->sizes)),
        subject_(subject_of(space_)),
        proposer_(space_, model_, rejections_, trials_of(space_, store), /*seed=*/0,
                  std::array{decisions_of(state.pieces[state.serving()].trial)}) {}

  bool is_spent() const { return proposer_.spent(); }

  /// Any thread may call it. Attempt 0 would rank the default schedule again.
  std::optional<Proposal> propose() { return proposer_.attempt(++attempts_, {}); }

  /// Measures and stores a round. Returns whether the task has a faster kernel.
  bool hold(const std::vector<Proposal>& proposals) {
    std::vector<Trial> trials;
    std::optional<Win> win;
    finishes(Deadline::current(), [&] {
      if (const std::optional<size_t> best = run_trials(proposals, trials))
        win = challenge(proposals[*best].candidate, *best, trials[*best]);
    });
    store_->together_unrevised(subject_, [&] {
      // A lone timing would unseat a winner that has not raced.
      const std::optional<Winner> held = own_winner(space_, *store_);
      for (Trial& trial : trials) trial.id = store_->add(subject_, trial);
      if (held) store_->crown(held->trial.id, held->time, held->raced);
      if (win) store_win(*win, trials[win->position], proposals[win->position].candidate);
    });
    if (!win) return false;
    state_->pieces = std::move(win->pieces);
    state_->kernel = proposals[win->position].candidate;
    state_->microseconds = win->time.microseconds;
    return true;
  }

  SearchSummary summary(Seconds took, Ending ending) const {
    return {.seconds = took.count(),
            .ranked = proposer_.ranked(),
            .ending = std::string(to_string(ending)),
            .peaks = state_->roofline.peaks,
            .rejections = rejections_.counted()};
  }

 private:
  struct Win {
    /// In the round.
    size_t position = 0;
    Timing time;
    /// The task's next pieces. The winner's lacks its trial.
    std::vector<Piece> pieces;
  };

  double margin() const { return space_.target.is_cpu() ? kBeyondCpuNoise : kBeyondGpuNoise; }

  /// Throws Error if the task's own kernel has failed, which the task then loses.
  Timing time_of_kernel(const Measurement& measured) {
    if (measured.timing) return *measured.timing;
    state_->kernel.reset();
    disqualify_trial(state_->pieces[state_->serving()].trial, measured, *store_, rejections_);
    fail<Error>("its kernel has failed a later check: {}", measured.message);
  }

  /// Gives the position of the fastest, if it is clearly faster than the task's kernel.
  std::optional<size_t> run_trials(const std::vector<Proposal>& proposals,
                                   std::vector<Trial>& trials) {
    const double now =
        time_of_kernel(measurer_->measure_again(state_->kernel.value(), std::nullopt)).microseconds;
    double to_beat = now * margin();
    std::optional<size_t> best;
    for (const auto& [candidate, individual] : proposals) {
      const Measurement measured = measurer_->measure(candidate, to_beat);
      trials.push_back(trial_of(candidate, measured));
      if (!measured.timing) {
        rejections_.add(reason_of(measured));
        model_.learn_failure(individual->features);
        continue;
      }
      // The kernel's own time shows how the card has drifted since the other rounds.
      const double microseconds = measured.timing->microseconds;
      model_.learn_time(individual->features, microseconds * state_->microseconds / now);
      if (microseconds >= to_beat) continue;
      to_beat = microseconds;
      best = trials.size() - 1;
    }
    return best;
  }

  std::optional<Win> challenge(const Candidate& challenger, size_t position, Trial& trial) {
    const auto fail_trial = [&](const Measurement& failure) {
      trial = trial_of(challenger, failure);
      rejections_.add(reason_of(failure));
      return std::nullopt;
    };
    const Race race = measurer_->race_briefly(
        std::array<const Candidate*, 2>{&state_->kernel.value(), &challenger});
    const Timing held = time_of_kernel(race.ours.at(0));
    const Measurement& result = race.ours.at(1);
    if (!result.timing) return fail_trial(result);
    if (both_ways(*result.timing) >= margin() * both_ways(held)) return std::nullopt;

    const Problem problem = state_->problem();
    if (const auto failure = failure_below(challenger, problem.workload, problem.sizes, measurer_))
      return fail_trial(*failure);
    Piece piece{
        .source_hash = source_hash(challenger), .sizes = problem.sizes, .time = *result.timing};
    return Win{position, piece.time,
               problem.sizes.empty() ? std::vector{piece} : pieces_with(std::move(piece))};
  }

  /// Gives a piece the sizes just below the task's, of those that the task's kernel serves.
  std::vector<Piece> pieces_with(Piece piece) {
    const Piece& loser = state_->pieces[state_->serving()];
    piece.reach = piece.sizes.front();
    const Interval served =
        *std::ranges::lower_bound(loser.serves, piece.reach, {}, &Interval::max);
    const auto nearby = static_cast<int64_t>(kNearbyShare * static_cast<double>(piece.reach));
    piece.serves = {{std::max(served.min, nearby), piece.reach}};
    std::vector<Piece> pieces = with_piece(state_->pieces, std::move(piece));
    // A piece is checked and timed at the largest size that it serves.
    for (Piece& other : pieces) {
      if (other.trial.id != loser.trial.id || other.sizes.front() == other.serves.back().max)
        continue;
      other.sizes = {other.serves.back().max};
      other.time = time_of_kernel(verify(state_->kernel.value(), state_->space().workload,
                                         other.sizes, measurer_, /*brief=*/true));
    }
    return pieces;
  }

  void store_win(Win& win, const Trial& trial, const Candidate& candidate) {
    std::ranges::find(win.pieces, TrialId{}, [](const Piece& piece) {
      return piece.trial.id;
    })->trial = trial;
    store_->crown(trial.id, win.time);
    keep_binary(space_, *store_, candidate);
    if (state_->task->sizes.empty()) {
      store_->keep_only_binaries(subject_, {recipe_of(candidate)});
    } else {
      store_->set_pieces(subject_, win.pieces);
    }
  }

  TaskState* state_;
  Store* store_;
  Measurer* measurer_;
  DesignSpace space_;
  Subject subject_;
  Rejections rejections_;
  LearnedModel model_;
  Proposer proposer_;
  std::atomic<int64_t> attempts_ = 0;
};

/// A kernel that is found at one size can join a table only if no other size is ranged, and a
/// narrowed range keeps two values.
bool may_search(const TaskState& state) {
  const std::vector<int64_t>& sizes = state.task->sizes;
  return state.kernel &&
         (sizes.empty() || (sizes.size() == 1 && state.pieces.size() + 1 < kMostPieces &&
                            sizes.front() > ranges_of(state.space().workload).front().min));
}

class Refinement {
 public:
  Refinement(std::span<TaskState* const> states, Store& store, Measurer& measurer, Seconds time,
             int threads)
      : store_(&store),
        measurer_(&measurer),
        time_(time),
        is_cpu_(states.front()->space().target.is_cpu()),
        // On a GPU, the threads have more to build while a round waits for its last and is
        // measured.
        most_rounds_((is_cpu_ ? 0 : 2) + static_cast<int>(ceil_div(threads, kCandidatesOfRound))),
        pipeline_(measurer, threads, is_cpu_) {
    for (TaskState* state : states) {
      if (state->kernel) total_ += state->microseconds * static_cast<double>(state->task->count);
      if (may_search(*state)) prospects_.push_back({state});
    }
  }

  void run() {
    begin_rounds();
    pipeline_.run("refining the kernels");
    const Ending ending = Deadline::current().has_passed() ? ending_by_deadline() : Ending::kTime;
    store_->together([&] {
      for (const Prospect& prospect : prospects_) {
        if (!prospect.search) continue;
        store_->add_search(subject_of(prospect.state->space()),
                           prospect.search->summary(watch_.elapsed(), ending));
      }
    });
  }

 private:
  struct Prospect {
    TaskState* state = nullptr;
    std::unique_ptr<TaskSearch> search;
    double hope = 1;
    int rounds_under_way = 0;

    /// What a further round should save of one launch.
    double saving() const {
      if (!state->kernel || !state->failure.empty() || (search && search->is_spent())) return 0;
      const double time = state->microseconds;
      const double open = std::max(time - kLaunchMicroseconds - state->roofline.microseconds(),
                                   kLeastOpenShare * time);
      return kShareSaved * open * hope * std::pow(kHopeAfterLoss, rounds_under_way);
    }
    double worth() const {
      return saving() < kWorthwhileMicroseconds
                 ? 0
                 : saving() * static_cast<double>(state->task->count);
    }
  };

  void begin_rounds() {
    while (rounds_under_way_ < most_rounds_ && time_ - watch_.elapsed() >= kShortestRound) {
      const auto best = std::ranges::max_element(prospects_, {}, &Prospect::worth);
      if (best == prospects_.end() || best->worth() <= kWorthwhileShare * total_) return;
      best->state->attempt([&] { begin_round(*best); });
    }
  }

  void begin_round(Prospect& prospect) {
    if (!prospect.search)
      prospect.search = std::make_unique<TaskSearch>(*prospect.state, *store_, *measurer_);
    const TaskState& state = *prospect.state;
    log(LogLevel::kDebug,
        "{}: a round begins at {:.2f} s, for {} times {:.2f} us with a roofline of {:.2f}",
        title_of(state.space().workload), watch_.elapsed().count(), state.task->count,
        state.microseconds, state.roofline.microseconds());
    // The worker may have dropped the check's cases.
    if (!is_cpu_) measurer_->expect(std::array{state.problem()});
    ++prospect.rounds_under_way;
    ++rounds_under_way_;
    const auto round = std::make_shared<Round>();
    for (int i = 0; i < kCandidatesOfRound; ++i) {
      pipeline_.add_build([this, &prospect, round] { build(prospect, round); });
    }
  }

  void build(Prospect& prospect, const std::shared_ptr<Round>& round) {
    std::optional<Proposal> proposal;
    try {
      finishes(Deadline::current().within(time_ - kTimeToMeasureRound - watch_.elapsed()),
               [&] { proposal = prospect.search->propose(); });
    } catch (const std::exception& error) {
      log(LogLevel::kDebug, "no candidate: {}", error.what());
    }
    const std::scoped_lock lock(round->mutex);
    if (proposal) round->proposals.push_back(std::move(*proposal));
    if (--round->unbuilt > 0) return;
    pipeline_.add_measurement({prospect.state->problem()},
                              [this, &prospect, round] { measure(prospect, round->proposals); });
  }

  void measure(Prospect& prospect, const std::vector<Proposal>& proposals) {
    TaskState& state = *prospect.state;
    const WallClock watch;
    const double before = state.microseconds;
    bool has_won = false;
    if (state.failure.empty() && !proposals.empty()) {
      state.attempt([&] {
        pipeline_.prepare(state.problem());
        has_won = prospect.search->hold(proposals);
      });
    }
    log(LogLevel::kDebug, "{}: a round of {} took {:.3f} s to measure: {:.2f} us, from {:.2f}{}{}",
        title_of(state.space().workload), proposals.size(), watch.elapsed().count(),
        state.microseconds, before, state.failure.empty() ? "" : "; ", state.failure);
    prospect.hope *= has_won ? kHopeAfterWin : kHopeAfterLoss;
    --prospect.rounds_under_way;
    --rounds_under_way_;
    begin_rounds();
  }

  WallClock watch_;
  Store* store_;
  Measurer* measurer_;
  Seconds time_;
  bool is_cpu_;
  int most_rounds_;
  int rounds_under_way_ = 0;
  /// The microseconds of one call of the model.
  double total_ = 0;
  std::vector<Prospect> prospects_;
  // Last, so that its threads have ended before the rest is destroyed.
  Pipeline pipeline_;
};

}  // namespace

void refine_kernels(std::span<TaskState* const> states, Store& store, Measurer& measurer,
                    Seconds time, int threads) {
  if (states.empty() || time < kShortestRound) return;
  const Deadline::Scope scope(Deadline::current().within(time + kGrace));
  Refinement(states, store, measurer, time, threads).run();
}

}  // namespace tilewright
