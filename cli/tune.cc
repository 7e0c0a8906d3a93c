// `tune` and `bench`.

#include <algorithm>
#include <chrono>
#include <utility>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/request.h"
#include "frontend/workload.h"
#include "search/audit.h"
#include "search/program_facts.h"
#include "search/search.h"
#include "search/stored.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// What one command's searches share: the database, the worker and the time limit.
class Tuner {
 public:
  explicit Tuner(const Options& options) : options_(&options), request_(options) {
    check_limits(options.tuning);
    measurer_ = make_measurer(measurable_target(options.tuning.target));
  }

  Exit tune_all() {
    int64_t left = std::ssize(request_.spaces());
    return request_.for_each_space([&](const DesignSpace& space) {
      const Clock::time_point began = Clock::now();
      std::optional<Candidate> given = request_.given(space);
      const Outcome outcome = given ? submit(space, request_.store(), *measurer_, std::move(*given))
                                    : search_with_progress(space, left--);
      print_tuned(space, outcome, Clock::now() - began);
      exit_if_interrupted();
      return Exit::kDone;
    });
  }

  Exit bench_all() {
    Store& store = request_.store();
    int64_t left = std::ranges::count_if(
        request_.spaces(), [&](const DesignSpace& space) { return !best_record(space, store); });
    return request_.for_each_space([&](const DesignSpace& space) {
      if (std::optional<Candidate> given = request_.given(space)) {
        print_compared(space, bench_candidate(space, store, *measurer_, *given));
        return Exit::kDone;
      }
      const auto tune = [&] {
        const Outcome outcome = search_with_progress(space, std::max<int64_t>(left--, 1));
        exit_if_interrupted();
        return outcome.best;
      };
      print_compared(space, bench(space, store, *measurer_, tune));
      return Exit::kDone;
    });
  }

 private:
  /// Takes an equal share of the time that is left for this many searches.
  Outcome search_with_progress(const DesignSpace& space, int64_t searches_left) {
    constexpr Seconds kLeastShare{1e-3};
    TuneOptions limits = options_->tuning;
    if (limits.time) {
      const Seconds left = *limits.time - (Clock::now() - start_);
      limits.time = std::max(kLeastShare, left / static_cast<double>(searches_left));
    }
    log(LogLevel::kInfo, "tuning {} on {}", title_of(space.workload), space.target.card);
    ProgressLine progress(space.workload);
    limits.on_progress = [&](const Progress& now) { return progress.update(now); };
    return search(space, request_.store(), *measurer_, limits);
  }

  Object standing(const DesignSpace& space, const std::optional<Winner>& best) {
    const Subject subject = subject_of(space.workload, space.target);
    return Object(space.workload).set_standing(subject, request_.store().counts(subject), best);
  }

  void print_tuned(const DesignSpace& space, const Outcome& outcome, Seconds took) {
    if (options_->json) {
      print_result(standing(space, outcome.best).set("tuning_s", took.count()).line());
      return;
    }
    std::string text = title_of(space.workload);
    if (is_empty(space.workload.impl().program)) {
      print_result(text + "\n  it is empty, so there is nothing to tune");
      return;
    }
    if (outcome.best) {
      const auto& [subject, trial, time] = *outcome.best;
      text += fmt::format("\n  best      {} on {}; noise {:.1f}%",
                          describe_time(space.workload, time.microseconds),
                          name_of_target(subject.card, subject.architecture), 100 * time.spread);
      if (!trial.decisions.empty()) text += "\n  schedule  " + to_string(decisions_of(trial));
    }
    print_result(fmt::format("{}\n  search    {} trials ({} failed) of {} ranked, in {:.1f} s: {}",
                             text, outcome.trials, outcome.failed, outcome.ranked, took.count(),
                             to_string(outcome.ending)));
  }

  void print_compared(const DesignSpace& space, const Comparison& result) {
    std::optional<double> vendor_time;
    std::optional<double> speedup;
    if (result.vendor_timing) vendor_time = result.vendor_timing->microseconds;
    if (vendor_time && result.ours && result.ours->time.microseconds > 0) {
      speedup = *vendor_time / result.ours->time.microseconds;
    }
    if (!vendor_time) log(LogLevel::kInfo, "no vendor's time: {}", result.no_vendor_because);
    if (options_->json) {
      print_result(
          standing(space, result.ours)
              .set("vendor", vendor_time ? Object::Member(result.vendor) : Object::Member())
              .set("vendor_us", vendor_time)
              .set("speedup", speedup)
              .line());
      return;
    }
    std::string text = title_of(space.workload);
    const auto add_row = [&](std::string_view name, const std::string& value) {
      text += fmt::format("\n  {:<18}{}", name, value);
    };
    if (result.ours) {
      add_row("Tilewright", describe_time(space.workload, result.ours->time.microseconds));
    }
    if (vendor_time) add_row(result.vendor, describe_time(space.workload, *vendor_time));
    if (speedup) add_row("speedup", fmt::format("{:.3f}x", *speedup));
    print_result(text);
  }

  Clock::time_point start_ = Clock::now();
  const Options* options_;
  Request request_;
  std::unique_ptr<Measurer> measurer_;
};

}  // namespace

Exit tune_command(const Options& options) { return Tuner(options).tune_all(); }
Exit bench_command(const Options& options) { return Tuner(options).bench_all(); }

}  // namespace tilewright::cli
