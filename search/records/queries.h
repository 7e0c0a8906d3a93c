// Queries of the database, and conversions between its records and the search's objects.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "database/store.h"
#include "search/measure/measurer.h"
#include "search/space/design_space.h"

namespace tilewright {

Subject subject_of(const Workload& workload, const Target& target);
/// A narrowed space's records belong to the whole workload.
Subject subject_of(const DesignSpace& space);
/// Throws InputError if this version cannot read it.
Workload workload_of(const Subject& subject);

/// The values at which ranged sizes are timed, as Trial::sizes has them.
std::string timed_sizes(const Workload& workload);

std::uint64_t source_hash(const Candidate& candidate);
/// The families of the intrinsics that a trace names, sorted.
std::vector<std::string> intrinsics_of(const Trace& trace);

/// Sets the members that follow from a trace: its sizes, intrinsics and decisions.
void describe_by_trace(Trial& trial, const Workload& workload, const Trace& trace);
Trial trial_of(const Candidate& candidate, const Measurement& measurement);
Decisions decisions_of(const Trial& trial);
std::vector<int64_t> sizes_of(const Trial& trial);

/// Whether a kernel with these intrinsics keeps to `space.families`.
bool is_allowed(const DesignSpace& space, const std::vector<std::string>& intrinsics);
/// One of these intrinsics that this process has not registered, if there is one.
std::optional<std::string> unregistered(const std::vector<std::string>& intrinsics);
/// Whether a stored trial is allowed, and its intrinsics are registered.
bool is_usable(const DesignSpace& space, const Trial& trial);

// What this card has on record for a space, and for its ranges exactly.

/// Oldest first.
std::vector<Trial> trials_of(const DesignSpace& space, const Store& store);
/// Those that were right and are usable, fastest first.
std::vector<Trial> fastest_trials(const DesignSpace& space, const Store& store);
/// The latest with this source. There must be one.
Trial stored_trial(const DesignSpace& space, const Store& store, std::uint64_t source_hash);
/// The best at the largest sizes, whatever its intrinsics.
std::optional<Winner> own_winner(const DesignSpace& space, const Store& store);
/// That; or, if it is not usable, the fastest trial that is.
std::optional<Winner> best_record(const DesignSpace& space, const Store& store);

/// One piece that serves all of the workload; or none, if there is no winner.
std::vector<Piece> as_pieces(const std::optional<Winner>& winner, const Workload& workload);
/// What serves a subject, in the order of the largest sizes served: the pieces of its range; else
/// its winner, as one piece; else nothing.
std::vector<Piece> standing_pieces(const Subject& subject, const Workload& workload,
                                   const Store& store);
/// Those; or, if one is not usable, `best_record` as one piece. Nothing for a range's winner that
/// has not raced, which was checked at its largest sizes alone.
std::vector<Piece> best_pieces(const DesignSpace& space, const Store& store);
Winner as_winner(Subject subject, const Piece& piece);
/// The last of the standing pieces.
std::optional<Winner> standing_winner(const Subject& subject, const Workload& workload,
                                      const Store& store);
/// The workload that a piece's kernel is built for.
Workload workload_of(const Piece& piece, const Workload& whole);

/// As Rejections counts a candidate that was not right.
std::string reason_of(const Measurement& failure);
/// Stores, logs and counts the failure of a trial that had been right.
void disqualify_trial(const Trial& trial, const Measurement& failure, Store& store,
                      Rejections& rejections);

/// Nothing, with a warning, if its trace no longer builds in this space.
std::optional<Candidate> try_rebuild(const DesignSpace& space, const Trial& trial);

}  // namespace tilewright
