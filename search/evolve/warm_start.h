// Warm starts: points to try first, taken from the winners of other workloads.
#pragma once

#include "database/store.h"
#include "search/space/design_space.h"

namespace tilewright {

/// The few points, nearest to what won for the card's other workloads, that the analytical model
/// likes best.
std::vector<Decisions> warm_starts_from_other_workloads(const DesignSpace& space,
                                                        const Store& store);

}  // namespace tilewright
