// Tuning one workload, with every collaborator as a parameter (docs/internals/search.md).
#pragma once

#include <optional>
#include <string>

#include "search/evolve/builder_pool.h"
#include "search/evolve/point_search.h"

namespace tilewright {

/// Of `options`, the target and the intrinsics are already in `space`. Throws ScheduleError, with
/// the count for each reason, if nothing valid was found. It also ends with the caller's deadline.
Outcome search(const DesignSpace& space, Store& store, Measurer& measurer,
               const TuneOptions& options, int threads = compile_threads());

/// Says so, if the time limit left a search with no kernel.
std::optional<std::string> lack_of_time(const Outcome& outcome);

/// Measures and stores one compiled candidate, and races it with the stored winner. Throws
/// ScheduleError, having stored it, if it is not right; and Interrupted.
Outcome submit(const DesignSpace& space, Store& store, Measurer& measurer, Candidate candidate);

/// Reads a target's name, for measuring on it. Throws InputError if it is no device of this
/// machine.
Target measurable_target(std::string_view name);

}  // namespace tilewright
