// The rewrites of an unscheduled chain (chain.h) that take no decision.
#pragma once

#include "rules/contraction/chain.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// As the program is now. Throws ScheduleError if the block heads none.
Chain chain_of(const Schedule& schedule, BlockRef head);

/// Takes the exponentials against a running maximum, wherever `rebase` applies.
void rebase_maxima(Schedule& schedule, BlockRef head);

/// Inlines a chain's elementwise values where that repeats no work. Under `allow rescale`, it also
/// frees the terms of its sums from the row's other reductions.
void simplify_chain(Schedule& schedule, BlockRef head);

}  // namespace tilewright
