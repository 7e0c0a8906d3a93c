#include "search/records/validate_import.h"

#include <algorithm>
#include <cmath>

#include "database/record_lines.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/records/queries.h"

namespace tilewright {
namespace {

/// Names are printed, and a terminal would obey such a character.
void validate_name(std::string_view what, std::string_view name) {
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    fail<InputError>("{} has a control character", what);
  }
}

void validate_time(const Timing& time) {
  if (!(std::isfinite(time.microseconds) && time.microseconds >= 0)) {
    fail<InputError>("{} us is not a time", time.microseconds);
  }
}

void validate_trial(Trial& trial, const Workload& workload, const Subject& subject) {
  try {
    const SavedTrace saved = parse_trace(trial.trace);
    if (saved.target.arch_name() != subject.architecture) {
      fail<InputError>("its trace is for {}, not {}", saved.target.arch_name(),
                       subject.architecture);
    }
    if (!ranges_within(saved.workload, workload)) {
      fail<InputError>("its trace is for another workload");
    }
    describe_by_trace(trial, saved.workload, saved.steps);
    trial.trace = to_json(saved);
    for (const std::string& family : trial.intrinsics) validate_name("an intrinsic's name", family);
    for (const auto& [name, choice] : trial.decisions) validate_name("a decision", name + choice);
    if (trial.time) validate_time(*trial.time);
  } catch (const InputError& error) {
    fail<InputError>("the trial {}: {}", to_string(trial.stamp), error.what());
  }
}

/// A winner that does not build would unseat one that does. One with a user's intrinsic is for
/// another program to judge.
void validate_building(const Trial& trial, const std::optional<Workload>& served = std::nullopt) {
  try {
    const SavedTrace saved = parse_trace(trial.trace);
    if (unregistered(intrinsics_of(saved.steps))) return;
    make_candidate(replay(saved.steps, served.value_or(saved.workload), saved.target));
  } catch (const Error& error) {
    fail<InputError>("the winner {} does not build: {}", to_string(trial.stamp), error.what());
  }
}

/// A kernel must never be launched at a size that it was not built for.
void validate_pieces(const std::vector<Piece>& pieces, const std::vector<Interval>& ranges) {
  const size_t axis = pieces.front().axis;
  if (axis >= ranges.size()) fail<InputError>("the pieces share out a size that is not ranged");
  const auto holds = [](const Interval& range, int64_t size) {
    return range.min <= size && size <= range.max;
  };
  std::vector<Interval> served;
  for (const Piece& piece : pieces) {
    validate_time(piece.time);
    if (piece.axis != axis || !std::ranges::equal(ranges, piece.sizes, holds)) {
      fail<InputError>("a piece was timed at sizes outside the workload's");
    }
    if (piece.serves.empty() || !std::ranges::is_sorted(piece.serves, {}, &Interval::min) ||
        !holds({piece.serves.back().max, ranges[axis].max}, piece.reach) ||
        piece.sizes[axis] > piece.reach) {
      fail<InputError>("a piece is not built for the sizes that it serves");
    }
    std::ranges::copy(piece.serves, std::back_inserter(served));
  }
  std::ranges::sort(served, {}, &Interval::min);
  int64_t next = ranges[axis].min;
  for (const Interval& sizes : served) {
    if (sizes.min != next || !holds({next, ranges[axis].max}, sizes.max)) break;
    next = sizes.max + 1;
  }
  if (next != ranges[axis].max + 1 || served.back().max != ranges[axis].max ||
      pieces.back().serves.back().max != ranges[axis].max) {
    fail<InputError>("the pieces do not serve each size in {} once, in order",
                     range_text(ranges[axis]));
  }
}

}  // namespace

void validate_import(RecordSet& record_set) {
  Subject& subject = record_set.subject;
  validate_name("a card's name", subject.card);
  validate_name("a target's name", subject.architecture);
  if (!architecture(subject.architecture)) {
    fail<InputError>("the architecture '{}' is unknown", subject.architecture);
  }
  const Workload workload = workload_of(subject);
  subject.canonical = impl_of(workload).canonical;
  subject.workload = workload.text();

  for (Trial& trial : record_set.trials) validate_trial(trial, workload, subject);
  for (const Winner& winner : record_set.winners) {
    validate_time(winner.time);
    validate_building(winner.trial);
  }
  if (!record_set.pieces.empty()) validate_pieces(record_set.pieces, ranges_of(workload));
  for (const Piece& piece : record_set.pieces)
    validate_building(piece.trial, workload_of(piece, workload));
  for (const Baseline& baseline : record_set.baselines) {
    validate_name("a baseline's name", baseline.name);
    validate_time(baseline.time);
  }
}

}  // namespace tilewright
