#include "search/api/load.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/evolve/builder_pool.h"
#include "search/evolve/default_schedule.h"
#include "search/measure/verify.h"
#include "search/records/queries.h"
#include "support/log.h"
#include "support/parallel.h"

namespace tilewright {
namespace {

/// A subject whose kernels can serve the workload that is wanted.
struct Donor {
  Subject subject;
  Workload workload;
  /// The wanted values of each of its ranged sizes.
  std::vector<Interval> wanted;
  std::vector<Piece> pieces;
};

/// Each look for a donor goes through all the ranges in a database, and a model has a hundred
/// workloads to look for. So each range is parsed once.
Workload remembered_workload_of(const Subject& subject) {
  struct Parsed {
    std::mutex mutex;
    std::map<std::string, Workload> by_text;
  };
  // Never destroyed, since a thread may still be loading at exit.
  static Parsed& parsed = *new Parsed;
  const std::scoped_lock lock(parsed.mutex);
  auto found = parsed.by_text.find(subject.workload);
  if (found == parsed.by_text.end())
    found = parsed.by_text.emplace(subject.workload, workload_of(subject)).first;
  return found->second;
}

std::optional<Donor> as_donor(const DesignSpace& space, const Store& store,
                              const Subject& subject) {
  const bool is_same = subject.canonical == impl_of(space.workload).canonical;
  if (!space.target.takes_schedules_of(subject.architecture)) return std::nullopt;
  DesignSpace theirs = space;
  theirs.target.arch = architecture(subject.architecture).value().arch;
  theirs.target.card = subject.card;
  try {
    if (!is_same) theirs.workload = remembered_workload_of(subject);
    std::optional<std::vector<Interval>> wanted = ranges_within(space.workload, theirs.workload);
    if (!wanted) return std::nullopt;
    std::vector<Piece> pieces = best_pieces(theirs, store);
    if (pieces.empty()) return std::nullopt;
    return Donor{subject, theirs.workload, std::move(*wanted), std::move(pieces)};
  } catch (const InputError& error) {
    if (is_same) throw;
    log(LogLevel::kDebug, "passing over another workload's records: {}", error.what());
    return std::nullopt;
  }
}

/// All but the workload itself on this card.
std::vector<Donor> donors_in_order(const DesignSpace& space, const Store& store) {
  const Subject own = subject_of(space);
  std::vector<Donor> donors;
  for (const Subject& subject : store.subjects_akin_to(own)) {
    if (std::tie(subject.canonical, subject.architecture, subject.card) ==
        std::tie(own.canonical, own.architecture, own.card)) {
      continue;
    }
    if (auto donor = as_donor(space, store, subject)) donors.push_back(std::move(*donor));
  }
  // Of two ranges, the faster at its end is most likely the narrower, and so the better fit.
  std::ranges::stable_sort(donors, {}, [&](const Donor& donor) {
    return std::tuple(donor.subject.card != space.target.card,
                      donor.subject.canonical != impl_of(space.workload).canonical,
                      donor.pieces.back().time.microseconds);
  });
  return donors;
}

/// Leaves the pieces that serve a wanted size, with those sizes alone.
void clip(std::vector<Piece>& pieces, Interval wanted) {
  for (Piece& piece : pieces) {
    for (Interval& sizes : piece.serves) {
      sizes = {std::max(sizes.min, wanted.min), std::min(sizes.max, wanted.max)};
    }
    std::erase_if(piece.serves, [](const Interval& sizes) { return sizes.min > sizes.max; });
  }
  std::erase_if(pieces, [](const Piece& piece) { return piece.serves.empty(); });
  std::ranges::sort(pieces, {}, [](const Piece& piece) { return piece.serves.back().max; });
}

/// Throws as `rebuild` does.
Loaded load_from(const DesignSpace& space, Donor donor) {
  const bool is_own_card = donor.subject.card == space.target.card;
  Loaded loaded{.origin = is_own_card ? Origin::kTuned : Origin::kOtherCard,
                .card = donor.subject.card};
  if (donor.subject.canonical != impl_of(space.workload).canonical)
    loaded.tuned_as = donor.workload;
  if (donor.pieces.size() > 1) {
    const size_t axis = donor.pieces.front().axis;
    clip(donor.pieces, donor.wanted.at(axis));
    // The sizes that the workload fixes are no longer counted.
    loaded.axis = std::ranges::count_if(std::span(donor.wanted).first(axis),
                                        [](const Interval& range) { return range.count() > 1; });
  }

  const std::vector<Piece>& pieces = donor.pieces;
  std::vector<std::optional<Candidate>> built(pieces.size());
  in_parallel(pieces.size(), compile_threads(), [&](size_t i) {
    const SavedTrace saved = parse_trace(pieces[i].trial.trace);
    if (i + 1 == pieces.size()) loaded.processors = saved.target.processors;
    built[i] = rebuild(pieces.size() > 1 ? narrowed(space, loaded.axis, pieces[i].reach) : space,
                       saved.steps);
  });
  for (size_t i = 0; i < pieces.size(); ++i) {
    loaded.parts.push_back({std::move(built[i]).value(), pieces[i].serves});
  }
  return loaded;
}

std::optional<Loaded> try_load_from(const DesignSpace& space, const Store& store, Trust trust,
                                    Donor donor) {
  try {
    return load_from(with_stored_binaries(space, store, trust), std::move(donor));
  } catch (const Error& error) {
    log(LogLevel::kWarning, "a stored schedule does not build here: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace

Loaded Loaded::of(Candidate candidate, Origin origin) {
  Loaded loaded{.origin = origin};
  loaded.parts.push_back({std::move(candidate)});
  return loaded;
}

size_t Loaded::part_for(std::span<const int64_t> sizes) const {
  const auto holds_size = [&](const Interval& served) {
    return served.min <= sizes[axis] && sizes[axis] <= served.max;
  };
  size_t position = 0;
  while (position + 1 < parts.size() && std::ranges::none_of(parts[position].serves, holds_size)) {
    ++position;
  }
  return position;
}

Measurement Loaded::verify(Measurer* measurer) const {
  std::vector<int64_t> sizes = largest_sizes(impl_of(largest().schedule.workload()).program);
  Measurement result;
  for (const Part& part : parts) {
    if (parts.size() > 1) sizes[axis] = part.serves.back().max;
    result = verify_up_to(part.candidate, part.candidate.schedule.workload(), sizes, measurer);
    if (result.status != Status::kRight) break;
  }
  return result;
}

std::optional<Loaded> load_own(const DesignSpace& space, const Store& store, Trust trust) {
  std::optional<Donor> own = as_donor(space, store, subject_of(space));
  return own ? try_load_from(space, store, trust, std::move(*own)) : std::nullopt;
}

Loaded load_best(const DesignSpace& space, const Store& store, Trust trust) {
  if (std::optional<Loaded> own = load_own(space, store, trust)) return std::move(*own);
  for (Donor& donor : donors_in_order(space, store)) {
    if (auto loaded = try_load_from(space, store, trust, std::move(donor)))
      return std::move(*loaded);
  }
  return Loaded::of(default_candidate(space), Origin::kDefault);
}

std::optional<Workload> tuned_cover(const DesignSpace& space, const Store& store) {
  if (!best_pieces(space, store).empty()) return space.workload;
  const std::vector<Donor> donors = donors_in_order(space, store);
  if (donors.empty() || donors.front().subject.card != space.target.card) return std::nullopt;
  return donors.front().workload;
}

std::optional<Loaded> load_cover(const DesignSpace& space, const Store& store, Trust trust) {
  if (std::optional<Loaded> own = load_own(space, store, trust)) return own;
  for (Donor& donor : donors_in_order(space, store)) {
    if (donor.subject.card != space.target.card) break;
    DesignSpace cover = space;
    cover.workload = donor.workload;
    donor.wanted = ranges_of(donor.workload);
    if (auto loaded = try_load_from(cover, store, trust, std::move(donor))) return loaded;
  }
  return std::nullopt;
}

std::set<std::string> tuned_architectures(const Workload& workload, const Store& store) {
  std::set<std::string> found;
  for (const Subject& subject : store.subjects_akin_to({impl_of(workload).canonical})) {
    const std::optional<Target> target = architecture(subject.architecture);
    if (target && as_donor({.workload = workload, .target = *target}, store, subject)) {
      found.insert(subject.architecture);
    }
  }
  return found;
}

void settle_binaries(const DesignSpace& space, Store& store) {
  // A search among fewer instructions must not drop the binary of a wider one's winner.
  DesignSpace whole = space;
  whole.families.clear();
  const std::optional<Loaded> winners = load_own(whole, store, Trust::kOwnCode);
  if (!winners) return;
  std::vector<std::string> recipes;
  for (const Loaded::Part& part : winners->parts) {
    keep_binary(whole, store, part.candidate);
    recipes.push_back(recipe_of(part.candidate));
  }
  store.keep_only_binaries(subject_of(whole), recipes);
}

}  // namespace tilewright
