#include "cli/outcome.h"

#include <algorithm>

#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "runtime/software.h"
#include "search/cost/roofline.h"
#include "search/measure/measurer.h"
#include "search/records/queries.h"

namespace tilewright::cli {
namespace {

std::string outcome_for_people(const DesignSpace& space, const Outcome& outcome, Seconds took) {
  const Workload& workload = space.workload;
  const Peaks peaks = peaks_of(workload, space.target);
  std::string text = title_of(workload);
  if (is_empty(impl_of(workload).program)) {
    return text + "\n  it is empty, so there is nothing to tune";
  }
  if (outcome.best) {
    const auto& [subject, trial, time, raced] = *outcome.best;
    text += fmt::format("\n  best      {} on {}; noise {:.1f}%",
                        describe_time(workload, peaks, time.microseconds),
                        name_of_target(subject.card, subject.architecture), 100 * time.spread);
    if (outcome.pieces.size() < 2 && !trial.decisions.empty()) {
      text += "\n  schedule  " + to_string(decisions_of(trial));
    }
  }
  if (outcome.pieces.size() > 1) {
    for (const Piece& piece : outcome.pieces) {
      text +=
          fmt::format("\n  piece     {}\n            {}", describe_piece(workload, peaks, piece),
                      to_string(decisions_of(piece.trial)));
    }
  }
  return fmt::format("{}\n  search    {} trials ({} failed) of {} ranked, in {:.1f} s: {}", text,
                     outcome.trials, outcome.failed, outcome.ranked, took.count(),
                     to_string(outcome.ending));
}

std::vector<kir::Plan> plans_of(const DesignSpace& space, const Outcome& outcome) {
  // A search that was interrupted, or has used up its time, is still reported.
  const Deadline::Scope scope{Deadline()};
  std::vector<kir::Plan> plans;
  const bool is_whole = outcome.pieces.empty();
  for (const Piece& piece : is_whole ? as_pieces(outcome.best, space.workload) : outcome.pieces) {
    const SavedTrace saved = parse_trace(piece.trial.trace);
    const Workload served = workload_of(piece, space.workload);
    plans.push_back(make_candidate(replay(saved.steps, served, saved.target)).plan);
  }
  return plans;
}

// ---- `bench`'s races ----

Roofline roofline_at(const DesignSpace& space, const Piece& piece) {
  return roofline_of(space.workload, piece.sizes, peaks_of(space.workload, space.target));
}

/// How many times as long as ours a time is.
std::optional<double> over_ours(std::optional<double> microseconds, const Comparison& race) {
  if (!microseconds || race.ours.time.microseconds <= 0) return std::nullopt;
  return *microseconds / race.ours.time.microseconds;
}

std::optional<double> figure_of(const std::optional<Timing>& timing, double Timing::* figure) {
  return timing ? std::optional(*timing.*figure) : std::nullopt;
}

std::optional<double> speedup_of(const Comparison& race) {
  return over_ours(figure_of(race.vendor_timing, &Timing::microseconds), race);
}

std::optional<double> speedup_apart_of(const Comparison& race) {
  if (!race.vendor_timing || !race.vendor_timing->apart || race.ours.time.apart <= 0)
    return std::nullopt;
  return *race.vendor_timing->apart / *race.ours.time.apart;
}

/// With no race, every member is null.
Object with_race(Object object, const DesignSpace& space, const Comparison* race) {
  const Comparison& known = race != nullptr ? *race : Comparison();
  std::optional<double> least;
  if (race != nullptr) least = roofline_at(space, race->ours).microseconds();
  object.set("vendor", known.vendor_timing ? std::optional(known.vendor) : std::nullopt)
      .set("vendor_us", figure_of(known.vendor_timing, &Timing::microseconds))
      .set("vendor_spread", figure_of(known.vendor_timing, &Timing::spread))
      .set("speedup", speedup_of(known))
      .set("apart_us", known.ours.time.apart)
      .set("vendor_apart_us", known.vendor_timing ? known.vendor_timing->apart : std::nullopt)
      .set("speedup_apart", speedup_apart_of(known))
      .set("default_us", figure_of(known.default_timing, &Timing::microseconds))
      .set("roofline_us", least)
      .set("roofline_share", over_ours(least, known));
  return object;
}

std::string describe_race(const DesignSpace& space, const Comparison& race) {
  const Roofline roofline = roofline_at(space, race.ours);
  const size_t width = std::max<size_t>(race.vendor.size(), 16);
  std::string text;
  const auto add_row = [&](std::string_view name, const std::string& value) {
    text += fmt::format("\n  {:<{}}  {}", name, width, value);
  };
  const auto add_time = [&](std::string_view name, Timing timing, bool computes) {
    const std::string time = computes ? describe_time(space.workload, roofline.peaks,
                                                      timing.microseconds, race.ours.sizes)
                                      : describe_microseconds(timing.microseconds);
    std::string value = fmt::format("{:<26}  spread {:.1f}%", time, 100 * timing.spread);
    if (timing.microseconds > 0) {
      value += fmt::format("  {:3.0f}% of the roofline",
                           100 * roofline.microseconds() / timing.microseconds);
    }
    add_row(name, value);
  };
  add_time("Tilewright", {race.ours.time.microseconds, race.ours.time.spread}, true);
  if (race.default_timing) add_time("default schedule", *race.default_timing, true);
  if (race.vendor_timing) add_time(race.vendor, *race.vendor_timing, race.vendor != kCopyAsVendor);
  add_row("roofline", fmt::format("{}, bound by {}", describe_microseconds(roofline.microseconds()),
                                  roofline.bound()));
  if (const auto speedup = speedup_of(race)) add_row("speedup", fmt::format("{:.3f}x", *speedup));
  if (const auto speedup = speedup_apart_of(race); speedup && !space.target.is_cpu()) {
    add_row("speedup apart", fmt::format("{:.3f}x ({} against {})", *speedup,
                                         describe_microseconds(*race.ours.time.apart),
                                         describe_microseconds(*race.vendor_timing->apart)));
  }
  return text;
}

}  // namespace

Object standing_of(const DesignSpace& space, const Store& store,
                   const std::optional<Winner>& best) {
  const Subject subject = subject_of(space);
  return Object(space.workload).set_standing(subject, store.counts(subject), best);
}

std::string describe_outcome(const Options& options, const DesignSpace& space, const Store& store,
                             const Outcome& outcome, Seconds took, const Task& task) {
  if (!options.json) return outcome_for_people(space, outcome, took);
  return standing_of(space, store, outcome.best)
      .set_nodes(task)
      .set("tuning_s", took.count())
      .set_launch(plans_of(space, outcome))
      .set_pieces(space.workload, outcome.pieces)
      .line();
}

void print_failure(const Options& options, const DesignSpace& space, const Store& store,
                   const std::string& error) {
  print_error(fmt::format("{}: {}", title_of(space.workload), error));
  if (!options.json) return;
  print_result(standing_of(space, store, std::nullopt).set("error", error).line());
}

std::string describe_races(const DesignSpace& space, const std::vector<Comparison>& races) {
  const Workload& workload = space.workload;
  if (races.empty()) return title_of(workload) + "\n  it is empty, so there is nothing to time";
  std::string text = fmt::format("{}\n  on {}; {}", title_of(workload),
                                 name_of_target(space.target.card, space.target.arch_name()),
                                 software_of(space.target));
  for (const Comparison& race : races) {
    if (races.size() > 1) {
      text += fmt::format("\n {}; at {}", describe_served(workload, race.ours),
                          describe_sizes(impl_of(workload).program, race.ours.sizes));
    }
    text += describe_race(space, race);
  }
  return text;
}

Object with_races(Object object, const DesignSpace& space, const std::vector<Comparison>& races) {
  object = with_race(std::move(object), space, races.empty() ? nullptr : &races.back());
  object.set("software", software_of(space.target));
  std::vector<Object> pieces;
  for (const Comparison& race : races) {
    if (race.ours.serves.empty()) continue;
    pieces.push_back(with_race(Object(space.workload, race.ours), space, &race));
  }
  if (!pieces.empty()) object.set("pieces", pieces);
  return object;
}

}  // namespace tilewright::cli
