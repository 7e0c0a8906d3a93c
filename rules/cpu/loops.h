// How the loops of a CPU's nest run: the outer ones on its cores, and the innermost in vectors.
#pragma once

#include <vector>

#include "tilewright/schedule.h"

namespace tilewright {

/// Fuses the first of these directly nested loops until the cores have enough iterations, and has
/// them share those. Returns the innermost loop that is left.
LoopRef run_in_parallel(Schedule& schedule, const std::vector<LoopRef>& loops);

/// The same for work of so many `points`, but if those are few, one core is an option.
LoopRef offer_in_parallel(Schedule& schedule, const std::vector<LoopRef>& loops, double points);

/// Runs one of the block's innermost loops in vectors, a few at each step.
void vectorize_in_steps(Schedule& schedule, BlockRef block, LoopRef loop);

}  // namespace tilewright
