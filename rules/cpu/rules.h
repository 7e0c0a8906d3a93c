// A CPU's tilings and rules, and how they all run their loops.
#pragma once

#include <vector>

#include "ir/target.h"
#include "rules/contraction/tiling.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// Multi-level tiling around a tile of vector registers: with VNNI if the CPU has it, and plain.
std::vector<Tiling> cpu_tilings(const Target& target);
/// One loop nest for a chain (rules/contraction/chain.h), whose values stay in the caches.
std::vector<Tiling> cpu_chain_tilings(const Target& target);

/// Reduces each long row in the lanes of a few vectors, in one loop with the other blocks that work
/// on those rows.
void vectorize_rows(Schedule& schedule, BlockRef block);
/// The most accumulators among which `vectorize_rows` can share the terms of each result, or 1.
int64_t most_row_lanes(const Schedule& schedule, BlockRef block);
/// Computes a few vectors of results at a time, in one loop with the other blocks that have those
/// results. It takes any block.
void vectorize_results(Schedule& schedule, BlockRef block);

// ---- loops.cc: a nest's outer loops run on the cores, and its innermost in vectors ----

/// Fuses the first of these directly nested loops until the cores have enough iterations, and has
/// them share those. Returns the innermost loop that is left.
LoopRef run_in_parallel(Schedule& schedule, const std::vector<LoopRef>& loops);

/// The same for work of so many `points`, but if those are few, one core is an option.
LoopRef offer_in_parallel(Schedule& schedule, const std::vector<LoopRef>& loops, double points);

/// Has the cores take the iterations in turn, where the last ones may be idle. Returns the
/// innermost loop.
LoopRef deal_in_turn(Schedule& schedule, const std::vector<LoopRef>& loops);

/// Runs one of the block's innermost loops in vectors, a few at each step.
void vectorize_in_steps(Schedule& schedule, BlockRef block, LoopRef loop);

}  // namespace tilewright
