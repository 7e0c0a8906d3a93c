// Split-K for multi-level tiling, through the workspace.
#pragma once

#include "tilewright/schedule.h"

namespace tilewright {

/// Where a product has too few results to fill the card, decides whether to cut its iterator at
/// `terms` into parts. They then form a batch, and a new block, which is left to later rules, adds
/// them up. Returns the position of the terms afterwards.
size_t split_sum(Schedule& schedule, BlockRef product, size_t terms);

}  // namespace tilewright
