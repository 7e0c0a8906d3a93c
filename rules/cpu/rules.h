// A CPU's tilings and rules.
#pragma once

#include "ir/target.h"
#include "rules/contraction/tiling.h"

namespace tilewright {

/// Multi-level tiling around a tile of vector registers: with VNNI if the CPU has it, and plain.
std::vector<Tiling> cpu_tilings(const Target& target);

/// Reduces each long row in the lanes of a few vectors, in one loop with the other blocks that work
/// on those rows.
void vectorize_rows(Schedule& schedule, BlockRef block);
/// The most accumulators among which `vectorize_rows` can share the terms of each result, or 1.
int64_t most_row_lanes(const Schedule& schedule, BlockRef block);
/// Computes a few vectors of results at a time, in one loop with the other blocks that have those
/// results. It takes any block.
void vectorize_results(Schedule& schedule, BlockRef block);

}  // namespace tilewright
