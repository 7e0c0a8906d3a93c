#include "cli/outcome.h"

#include "analysis/program_facts.h"
#include "search/records/queries.h"

namespace tilewright::cli {
namespace {

std::string outcome_for_people(const Workload& workload, const Outcome& outcome, Seconds took) {
  std::string text = title_of(workload);
  if (is_empty(impl_of(workload).program)) {
    return text + "\n  it is empty, so there is nothing to tune";
  }
  if (outcome.best) {
    const auto& [subject, trial, time, raced] = *outcome.best;
    text += fmt::format("\n  best      {} on {}; noise {:.1f}%",
                        describe_time(workload, time.microseconds),
                        name_of_target(subject.card, subject.architecture), 100 * time.spread);
    if (outcome.pieces.size() < 2 && !trial.decisions.empty()) {
      text += "\n  schedule  " + to_string(decisions_of(trial));
    }
  }
  if (outcome.pieces.size() > 1) {
    for (const Piece& piece : outcome.pieces) {
      text += fmt::format("\n  piece     {}\n            {}", describe_piece(workload, piece),
                          to_string(decisions_of(piece.trial)));
    }
  }
  return fmt::format("{}\n  search    {} trials ({} failed) of {} ranked, in {:.1f} s: {}", text,
                     outcome.trials, outcome.failed, outcome.ranked, took.count(),
                     to_string(outcome.ending));
}

}  // namespace

Object standing_of(const DesignSpace& space, const Store& store,
                   const std::optional<Winner>& best) {
  const Subject subject = subject_of(space);
  return Object(space.workload).set_standing(subject, store.counts(subject), best);
}

std::string describe_outcome(const Options& options, const DesignSpace& space, const Store& store,
                             const Outcome& outcome, Seconds took) {
  if (!options.json) return outcome_for_people(space.workload, outcome, took);
  return standing_of(space, store, outcome.best)
      .set("tuning_s", took.count())
      .set_pieces(space.workload, outcome.pieces)
      .line();
}

void print_failure(const Options& options, const DesignSpace& space, const Store& store,
                   const std::string& error) {
  print_error(fmt::format("{}: {}", title_of(space.workload), error));
  if (!options.json) return;
  print_result(standing_of(space, store, std::nullopt).set("error", error).line());
}

}  // namespace tilewright::cli
