// Between the search's objects and the database's records.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "database/store.h"
#include "search/measure/measurer.h"
#include "search/space.h"

namespace tilewright {

Subject subject_of(const Workload& workload, const Target& target);
/// Throws InputError if this version cannot read it.
Workload workload_of(const Subject& subject);

/// The values at which ranged sizes are timed, as Trial::sizes has them.
std::string timed_sizes(const Workload& workload);

Status status_of(Verdict verdict);
RecordedTime recorded(const Timing& timing);
std::uint64_t source_hash(const Candidate& candidate);
/// The families of the intrinsics that a trace names, sorted.
std::vector<std::string> intrinsics_of(const Trace& trace);

Trial trial_of(const Candidate& candidate, const Measurement& measurement);
Decisions decisions_of(const Trial& trial);

/// Whether a kernel with these intrinsics keeps to `space.families`.
bool is_allowed(const DesignSpace& space, const std::vector<std::string>& intrinsics);

/// This card's winner; or, if that breaks `space.families`, the fastest trial that does not.
std::optional<Winner> best_record(const DesignSpace& space, const Store& store);

/// Nothing, with a warning, if its trace no longer builds in this space.
std::optional<Candidate> try_rebuild(const DesignSpace& space, const Trial& trial);

}  // namespace tilewright
