// `tune` and `bench`.

#include <algorithm>
#include <chrono>
#include <map>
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
#include "search/unmeasured.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::optional<double> speedup_of(const Comparison& result) {
  if (!result.vendor_timing || result.ours.time.microseconds <= 0) return std::nullopt;
  return result.vendor_timing->microseconds / result.ours.time.microseconds;
}

Object with_vendor(Object object, const Comparison& result) {
  using Member = Object::Member;
  const std::optional<Timing>& timing = result.vendor_timing;
  object.set("vendor", timing ? Member(result.vendor) : Member())
      .set("vendor_us", timing ? Member(timing->microseconds) : Member())
      .set("speedup", speedup_of(result));
  return object;
}

std::string comparison_rows(const Workload& workload, const Comparison& result) {
  const size_t width = std::max<size_t>(result.vendor.size(), 16);
  const auto row = [&](std::string_view name, const std::string& value) {
    return fmt::format("\n  {:<{}}  {}", name, width, value);
  };
  const auto time = [&](double microseconds) {
    return describe_time(workload, microseconds, result.ours.sizes);
  };
  std::string text = row("Tilewright", time(result.ours.time.microseconds));
  if (result.vendor_timing) {
    // Only a preset has a vendor who does its arithmetic. Any other program is raced with a copy.
    const double microseconds = result.vendor_timing->microseconds;
    text += row(result.vendor, impl_of(workload).op.empty() ? fmt::format("{:.2f} us", microseconds)
                                                            : time(microseconds));
  }
  if (const auto speedup = speedup_of(result))
    text += row("speedup", fmt::format("{:.3f}x", *speedup));
  return text;
}

/// What one command's searches share: the database, the worker and the time limit.
class Tuner {
 public:
  explicit Tuner(const Options& options) : options_(&options), request_(options) {
    check_limits(options.tuning);
    measurer_ = make_measurer(measurable_target(options.tuning.target));
  }

  Exit tune_all() {
    plan_searches([](const DesignSpace&) { return true; });
    return request_.for_each_space([&](const DesignSpace& space) {
      const Clock::time_point began = Clock::now();
      std::optional<Candidate> given = request_.given(space);
      const Outcome outcome = given ? submit(space, request_.store(), *measurer_, std::move(*given))
                                    : search_with_progress(space);
      print_tuned(space, outcome, Clock::now() - began);
      exit_if_interrupted();
      return Exit::kDone;
    });
  }

  Exit bench_all() {
    Store& store = request_.store();
    plan_searches([&](const DesignSpace& space) { return !best_record(space, store); });
    return request_.for_each_space([&](const DesignSpace& space) {
      if (std::optional<Candidate> given = request_.given(space)) {
        print_compared(space, bench_candidate(space, store, *measurer_, *given));
        return Exit::kDone;
      }
      const auto tune = [&] {
        Outcome outcome = search_with_progress(space);
        exit_if_interrupted();
        return outcome;
      };
      print_compared(space, bench(space, store, *measurer_, tune));
      return Exit::kDone;
    });
  }

 private:
  void plan_searches(const std::function<bool(const DesignSpace&)>& is_searched) {
    if (!options_->tuning.time || request_.spaces().size() < 2) return;
    for (const DesignSpace& space : request_.spaces()) {
      if (!is_searched(space)) continue;
      stakes_[&space] = rough_seconds(space) * static_cast<double>(request_.count_of(space));
    }
  }

  /// Its share of the time that is left for it and the later searches.
  Seconds time_for(const DesignSpace& space, Seconds limit) {
    constexpr Seconds kLeastShare{1e-3};
    std::vector<double> stakes{stakes_[&space]};
    for (auto later = stakes_.upper_bound(&space); later != stakes_.end(); ++later) {
      stakes.push_back(later->second);
    }
    return std::max(kLeastShare, share_of_first(limit - (Clock::now() - start_), stakes));
  }

  Outcome search_with_progress(const DesignSpace& space) {
    TuneOptions limits = options_->tuning;
    if (limits.time) limits.time = time_for(space, *limits.time);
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
      print_result(standing(space, outcome.best)
                       .set("tuning_s", took.count())
                       .set_pieces(space.workload, outcome.pieces)
                       .line());
      return;
    }
    std::string text = title_of(space.workload);
    if (is_empty(impl_of(space.workload).program)) {
      print_result(text + "\n  it is empty, so there is nothing to tune");
      return;
    }
    if (outcome.best) {
      const auto& [subject, trial, time] = *outcome.best;
      text += fmt::format("\n  best      {} on {}; noise {:.1f}%",
                          describe_time(space.workload, time.microseconds),
                          name_of_target(subject.card, subject.architecture), 100 * time.spread);
      if (outcome.pieces.size() < 2 && !trial.decisions.empty()) {
        text += "\n  schedule  " + to_string(decisions_of(trial));
      }
    }
    if (outcome.pieces.size() > 1) {
      for (const Piece& piece : outcome.pieces) {
        text +=
            fmt::format("\n  piece     {}\n            {}", describe_piece(space.workload, piece),
                        to_string(decisions_of(piece.trial)));
      }
    }
    print_result(fmt::format("{}\n  search    {} trials ({} failed) of {} ranked, in {:.1f} s: {}",
                             text, outcome.trials, outcome.failed, outcome.ranked, took.count(),
                             to_string(outcome.ending)));
  }

  /// An object's own members are those at the largest sizes.
  void print_compared(const DesignSpace& space, const std::vector<Comparison>& results) {
    const Workload& workload = space.workload;
    for (const Comparison& result : results) {
      if (!result.vendor_timing)
        log(LogLevel::kInfo, "no vendor's time: {}", result.no_vendor_because);
    }
    if (!options_->json) {
      std::string text = title_of(workload);
      for (const Comparison& result : results) {
        if (results.size() > 1) {
          text += fmt::format("\n {}; at {}", describe_served(workload, result.ours),
                              describe_sizes(impl_of(workload).program, result.ours.sizes));
        }
        text += comparison_rows(workload, result);
      }
      print_result(results.empty() ? text + "\n  it is empty, so there is nothing to time" : text);
      return;
    }
    std::optional<Winner> best;
    if (!results.empty()) best = as_winner(subject_of(space), results.back().ours);
    Object object =
        with_vendor(standing(space, best), results.empty() ? Comparison() : results.back());
    std::vector<Object> pieces;
    for (const Comparison& result : results) {
      if (result.ours.serves.empty()) continue;
      pieces.push_back(with_vendor(Object(workload, result.ours), result));
    }
    if (!pieces.empty()) object.set("pieces", pieces);
    print_result(object.line());
  }

  Clock::time_point start_ = Clock::now();
  const Options* options_;
  Request request_;
  std::unique_ptr<Measurer> measurer_;
  /// For each workload that shares a time limit, in order: its estimated time, times its count.
  std::map<const DesignSpace*, double> stakes_;
};

}  // namespace

Exit tune_command(const Options& options) { return Tuner(options).tune_all(); }
Exit bench_command(const Options& options) { return Tuner(options).bench_all(); }

}  // namespace tilewright::cli
