// What `tune` and `bench` print of one workload.
#pragma once

#include <optional>
#include <string>

#include "cli/options.h"
#include "cli/output.h"
#include "search/api/search.h"

namespace tilewright::cli {

/// The workload, the target, its trials, and the time and intrinsics of `best`.
Object standing_of(const DesignSpace& space, const Store& store, const std::optional<Winner>& best);

/// For people, or as `--json`.
std::string describe_outcome(const Options& options, const DesignSpace& space, const Store& store,
                             const Outcome& outcome, Seconds took);

/// Prints the error, and with `--json` an object that holds it.
void print_failure(const Options& options, const DesignSpace& space, const Store& store,
                   const std::string& error);

}  // namespace tilewright::cli
