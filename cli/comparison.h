// What `bench` prints of its races.
#pragma once

#include <string>
#include <vector>

#include "cli/output.h"
#include "search/api/bench.h"

namespace tilewright::cli {

/// There is a race for each piece of a range, and else one; none if the workload is empty.
std::string describe_races(const DesignSpace& space, const std::vector<Comparison>& races);

/// Adds the members of the race at the largest sizes, and for a range `pieces`.
Object with_races(Object object, const DesignSpace& space, const std::vector<Comparison>& races);

}  // namespace tilewright::cli
