// Tuning a workload with ranged sizes. docs/internals/search.md explains it.
#pragma once

#include "search/evolve/point_search.h"

namespace tilewright {

/// Searches briefly at several sizes, then partitions the range among the best kernels that were
/// found or stored. Where the limits allow only one search, that is at the largest sizes.
Outcome search_range(const DesignSpace& space, Store& store, Measurer& measurer,
                     const TuneOptions& options, int threads);

/// If the range has pieces, lets a right trial of the whole range compete with them.
void offer_to_pieces(const DesignSpace& space, Store& store, Measurer& measurer,
                     const Trial& trial);

}  // namespace tilewright
