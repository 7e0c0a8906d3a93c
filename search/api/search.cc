#include "search/api/search.h"

#include <chrono>
#include <exception>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "runtime/device.h"
#include "search/api/load.h"
#include "search/cost/roofline.h"
#include "search/evolve/trial_runner.h"
#include "search/ranges/range_search.h"
#include "support/log.h"

namespace tilewright {
namespace {

void store_summary(const DesignSpace& space, const Outcome& outcome,
                   std::chrono::steady_clock::time_point start, Store& store) {
  store.add_search(subject_of(space),
                   {.seconds = Seconds(std::chrono::steady_clock::now() - start).count(),
                    .ranked = outcome.ranked,
                    .ending = std::string(to_string(outcome.ending)),
                    .peaks = peaks_of(space.workload, space.target),
                    .rejections = outcome.rejections});
}

/// What tidying the stored machine code may take, once a search's deadline has passed.
constexpr Seconds kGraceForBinaries{0.2};

/// Makes one deadline of a search's time limit and its `on_progress`, which is thus also called,
/// with the latest counts, during any long wait.
class Watch {
 public:
  Watch(const TuneOptions& options, bool has_kernel) : given_(&options), options_(options) {
    if (options.time) {
      deadline_ = deadline_.within(has_kernel ? *options.time + kGrace
                                              : longest_wait_for_first(*options.time));
    }
    if (options.on_progress) deadline_ = deadline_.asking([this] { return goes_on(); });
    options_.on_progress = [this](const Progress& progress) {
      latest_ = progress;
      return deadline_.ask();
    };
  }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  const Deadline& deadline() const { return deadline_; }
  /// For the stages of the search to report to.
  const TuneOptions& options() const { return options_; }
  /// What `on_progress` threw has cancelled the search, as a stage might have swallowed it.
  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  bool goes_on() {
    latest_.elapsed = std::chrono::steady_clock::now() - start_;
    try {
      return given_->on_progress(latest_);
    } catch (...) {
      thrown_ = std::current_exception();
      return false;
    }
  }

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  const TuneOptions* given_;
  TuneOptions options_;
  Deadline deadline_ = Deadline::current();
  Progress latest_;
  std::exception_ptr thrown_;
};

}  // namespace

Outcome search(const DesignSpace& space, Store& store, Measurer& measurer,
               const TuneOptions& options, int threads) {
  check_limits(options);
  if (is_empty(impl_of(space.workload).program)) return {};
  const auto start = std::chrono::steady_clock::now();
  for (const std::string& line : missed_fusions(space)) log(LogLevel::kWarning, "{}", line);
  const bool has_ranges = !impl_of(space.workload).program.sizes.empty();
  Watch watch(options, !best_pieces(space, store).empty());
  const Deadline& deadline = watch.deadline();
  const Deadline::Scope scope(deadline);
  if (!deadline.has_passed()) measurer.warm_up_compilers(threads);
  Outcome outcome = has_ranges
                        ? search_range(space, store, measurer, watch.options(), threads)
                        : search_at_largest(space, store, measurer, watch.options(), threads);

  const bool was_cut_short = deadline.has_passed();
  if (!was_cut_short || outcome.ranked > 0) {
    const Deadline::Scope closing(was_cut_short ? Deadline().within(kGraceForBinaries) : deadline);
    store_summary(space, outcome, start, store);
    finishes(Deadline::current(), [&] { settle_binaries(space, store); });
  }
  watch.rethrow();
  if (outcome.best || outcome.ending == Ending::kCancelled) return outcome;
  const bool have_all_failed = outcome.trials > 0 && outcome.failed >= outcome.trials;
  if (!was_cut_short || have_all_failed) refuse_as_nothing_valid(space, outcome.rejections);
  outcome.ending = Ending::kTime;
  return outcome;
}

std::optional<std::string> lack_of_time(const Outcome& outcome) {
  if (outcome.best || outcome.ending != Ending::kTime) return std::nullopt;
  std::string text = "the time limit ended before a first kernel was checked; give it more time";
  if (!outcome.rejections.empty()) {
    text += ". Candidates were dropped because:" + to_string(outcome.rejections);
  }
  return text;
}

Outcome submit(const DesignSpace& space, Store& store, Measurer& measurer, Candidate candidate) {
  if (is_empty(impl_of(space.workload).program)) return {};
  const auto start = std::chrono::steady_clock::now();
  Rejections rejections;
  TrialRunner runner(space, store, measurer, rejections);
  Outcome outcome{.ending = Ending::kTrials, .trials = 1};
  const std::uint64_t hash = source_hash(candidate);
  if (runner.enter(std::move(candidate), nullptr)) outcome.best = runner.decide({}, false);
  outcome.rejections = rejections.counted();
  store_summary(space, outcome, start, store);
  if (runner.failed() > 0) refuse("a kernel failed its check:{}", to_string(outcome.rejections));
  if (!impl_of(space.workload).program.sizes.empty()) {
    offer_to_pieces(space, store, measurer, stored_trial(space, store, hash));
    outcome.pieces = best_pieces(space, store);
    if (!outcome.pieces.empty()) outcome.best = as_winner(subject_of(space), outcome.pieces.back());
  }
  settle_binaries(space, store);
  return outcome;
}

Target measurable_target(std::string_view name) {
  Target target = resolve_target(name);
  if (!target.device) {
    fail<InputError>(
        "the target {} only compiles and simulates; measuring takes a "
        "device of this machine, as in cuda:0 or cpu",
        name);
  }
  return target;
}

TuneResult tune(const Workload& workload, Database& database, const TuneOptions& options) {
  check_limits(options);
  const DesignSpace space = design_space(workload, measurable_target(options.target),
                                         options.intrinsics, options.extensions);
  const Outcome outcome = search(space, store_of(database), *make_measurer(space.target), options);
  if (const auto lack = lack_of_time(outcome)) log(LogLevel::kWarning, "{}", *lack);
  TuneResult result{.trials = outcome.trials, .failed = outcome.failed};
  if (outcome.best) {
    result.microseconds = outcome.best->time.microseconds;
    result.spread = outcome.best->time.spread;
  }
  return result;
}

}  // namespace tilewright
