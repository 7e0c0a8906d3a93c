#include "search/records/queries.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/text_file.h"
#include "frontend/workload.h"
#include "intrinsics/intrinsics.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string size_range_of(const Workload& workload) {
  return join(ranges_of(workload), ",", range_text);
}

std::optional<Winner> winner_of(const Subject& subject, const Workload& workload,
                                const Store& store) {
  for (Winner& winner : store.winners(subject)) {
    if (winner.trial.size_range == size_range_of(workload)) return std::move(winner);
  }
  return std::nullopt;
}

bool lists(const std::vector<std::string>& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

Subject subject_of(const Workload& workload, const Target& target) {
  return {impl_of(workload).canonical, workload.text(), target.arch_name(), target.card};
}

Subject subject_of(const DesignSpace& space) {
  return subject_of(space.whole.value_or(space.workload), space.target);
}

Workload workload_of(const Subject& subject) {
  try {
    return parse(subject.workload);
  } catch (const InputError& error) {
    fail<InputError>("a record's workload cannot be read: {}", error.what());
  }
}

std::string timed_sizes(const Workload& workload) {
  return join(largest_sizes(impl_of(workload).program), ",");
}

std::uint64_t source_hash(const Candidate& candidate) { return stable_hash(candidate.source); }

std::vector<std::string> intrinsics_of(const Trace& trace) {
  std::set<std::string> families;
  for (const Step& step : trace) {
    for (const Step::Argument& argument : step.arguments) {
      const auto* name = std::get_if<IntrinsicName>(&argument.value.kind);
      if (name != nullptr) families.insert(name->family);
    }
  }
  return {families.begin(), families.end()};
}

void describe_by_trace(Trial& trial, const Workload& workload, const Trace& trace) {
  trial.size_range = size_range_of(workload);
  trial.sizes = timed_sizes(workload);
  trial.intrinsics = intrinsics_of(trace);
  trial.decisions.clear();
  for (const auto& [name, choice] : decisions_of(trace)) trial.decisions.emplace_back(name, choice);
}

Trial trial_of(const Candidate& candidate, const Measurement& measurement) {
  const Schedule& schedule = candidate.schedule;
  Trial trial{
      .status = measurement.status,
      .message = measurement.message,
      .source_hash = source_hash(candidate),
      .trace = schedule.to_json(),
  };
  if (trial.status == Status::kRight) trial.time = measurement.timing;
  describe_by_trace(trial, schedule.workload(), state_of(schedule).trace);
  return trial;
}

Decisions decisions_of(const Trial& trial) {
  Decisions decisions;
  decisions.reserve(trial.decisions.size());
  for (const auto& [name, choice] : trial.decisions) decisions.push_back({name, choice});
  return decisions;
}

std::vector<int64_t> sizes_of(const Trial& trial) {
  std::vector<int64_t> sizes;
  if (trial.sizes.empty()) return sizes;
  for (const std::string_view text : split(trial.sizes, ',')) {
    if (std::from_chars(text.begin(), text.end(), sizes.emplace_back()).ec != std::errc{}) {
      fail<InputError>("the database is damaged: a trial has the sizes '{}'", trial.sizes);
    }
  }
  return sizes;
}

bool is_allowed(const DesignSpace& space, const std::vector<std::string>& intrinsics) {
  if (space.families.empty() || !has_sum_of_products(impl_of(space.workload).program)) return true;
  std::vector<std::string> used;
  for (const std::string& intrinsic : intrinsics) {
    // The word `wmma` stands for wmma_mma, wmma_fill and the others.
    std::string word = intrinsic.substr(0, intrinsic.find('_'));
    if (lists(product_families(), word)) used.push_back(std::move(word));
  }
  if (used.empty()) used.emplace_back("none");
  return std::ranges::all_of(
      used, [&](const std::string& family) { return lists(space.families, family); });
}

std::optional<std::string> unregistered(const std::vector<std::string>& intrinsics) {
  const auto found = std::ranges::find_if_not(intrinsics, has_intrinsic_family);
  return found == intrinsics.end() ? std::nullopt : std::optional(*found);
}

bool is_usable(const DesignSpace& space, const Trial& trial) {
  return !unregistered(trial.intrinsics) && is_allowed(space, trial.intrinsics);
}

std::vector<Trial> trials_of(const DesignSpace& space, const Store& store) {
  std::vector<Trial> trials = store.trials(subject_of(space));
  const std::string range = size_range_of(space.workload);
  std::erase_if(trials, [&](const Trial& trial) { return trial.size_range != range; });
  return trials;
}

std::vector<Trial> fastest_trials(const DesignSpace& space, const Store& store) {
  std::vector<Trial> trials = trials_of(space, store);
  std::erase_if(trials,
                [&](const Trial& trial) { return !trial.time || !is_usable(space, trial); });
  std::ranges::stable_sort(trials, {},
                           [](const Trial& trial) { return trial.time.value().microseconds; });
  return trials;
}

Trial stored_trial(const DesignSpace& space, const Store& store, std::uint64_t source_hash) {
  const std::vector<Trial> trials = trials_of(space, store);
  const auto found =
      std::ranges::find(trials.rbegin(), trials.rend(), source_hash, &Trial::source_hash);
  ensure(found != trials.rend(), "a candidate that was measured is stored");
  return *found;
}

std::optional<Winner> own_winner(const DesignSpace& space, const Store& store) {
  return winner_of(subject_of(space), space.workload, store);
}

std::optional<Winner> best_record(const DesignSpace& space, const Store& store) {
  std::optional<Winner> winner = own_winner(space, store);
  if (!winner || is_usable(space, winner->trial)) return winner;
  const std::vector<Trial> trials = fastest_trials(space, store);
  if (trials.empty()) return std::nullopt;
  return Winner{winner->subject, trials.front(), trials.front().time.value()};
}

std::vector<Piece> as_pieces(const std::optional<Winner>& winner, const Workload& workload) {
  if (!winner) return {};
  Piece piece{.trial = winner->trial,
              .source_hash = winner->trial.source_hash,
              .sizes = largest_sizes(impl_of(workload).program),
              .time = winner->time};
  if (!piece.sizes.empty()) {
    piece.serves = {ranges_of(workload).front()};
    piece.reach = piece.sizes.front();
  }
  return {piece};
}

std::vector<Piece> standing_pieces(const Subject& subject, const Workload& workload,
                                   const Store& store) {
  std::vector<Piece> pieces = store.pieces(subject);
  for (const Piece& piece : pieces) {
    const size_t count = impl_of(workload).program.sizes.size();
    if (piece.axis >= count || piece.sizes.size() != count || piece.serves.empty()) {
      fail<InputError>("the database is damaged: a piece does not suit its workload's sizes");
    }
  }
  return pieces.empty() ? as_pieces(winner_of(subject, workload, store), workload) : pieces;
}

std::vector<Piece> best_pieces(const DesignSpace& space, const Store& store) {
  if (!ranges_of(space.workload).empty() && store.pieces(subject_of(space)).empty()) {
    const std::optional<Winner> winner = own_winner(space, store);
    if (!winner || !winner->raced) return {};
  }
  std::vector<Piece> pieces = standing_pieces(subject_of(space), space.workload, store);
  const auto serves_here = [&](const Piece& piece) { return is_usable(space, piece.trial); };
  if (std::ranges::all_of(pieces, serves_here)) return pieces;
  return as_pieces(best_record(space, store), space.workload);
}

Winner as_winner(Subject subject, const Piece& piece) {
  return {std::move(subject), piece.trial, piece.time};
}

std::optional<Winner> standing_winner(const Subject& subject, const Workload& workload,
                                      const Store& store) {
  const std::vector<Piece> pieces = standing_pieces(subject, workload, store);
  return pieces.empty() ? std::nullopt : std::optional(as_winner(subject, pieces.back()));
}

Workload workload_of(const Piece& piece, const Workload& whole) {
  return piece.serves.empty() ? whole : up_to(whole, piece.axis, piece.reach);
}

std::string reason_of(const Measurement& failure) {
  return fmt::format("{}: {}", to_string(failure.status), failure.message);
}

void disqualify_trial(const Trial& trial, const Measurement& failure, Store& store,
                      Rejections& rejections) {
  log(LogLevel::kWarning, "a kernel that was right has now failed: {}: {}",
      to_string(decisions_of(trial)), failure.message);
  store.disqualify(trial.id, failure.status, failure.message);
  rejections.add(reason_of(failure));
}

std::optional<Candidate> try_rebuild(const DesignSpace& space, const Trial& trial) {
  try {
    return rebuild(space, parse_trace(trial.trace).steps);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "a stored schedule does not build here: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace tilewright
