// What `tune` and `bench` print of one workload.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"
#include "cli/output.h"
#include "search/api/bench.h"
#include "search/api/search.h"

namespace tilewright::cli {

/// The workload, the target, its trials, and the time and intrinsics of `best`.
Object standing_of(const DesignSpace& space, const Store& store, const std::optional<Winner>& best);

/// For people, or as `--json`.
std::string describe_outcome(const Options& options, const DesignSpace& space, const Store& store,
                             const Outcome& outcome, Seconds took, const Task& task);

/// Prints the error, and with `--json` an object that holds it.
void print_failure(const Options& options, const DesignSpace& space, const Store& store,
                   const std::string& error);

/// There is a race for each piece of a range, and else one; none if the workload is empty.
std::string describe_races(const DesignSpace& space, const std::vector<Comparison>& races);

/// Adds the members of the race at the largest sizes, and for a range `pieces`.
Object with_races(Object object, const DesignSpace& space, const std::vector<Comparison>& races);

}  // namespace tilewright::cli
