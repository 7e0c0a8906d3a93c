#pragma once

#include "rules/checked_group.h"

namespace tilewright {

/// Takes a sum of products, which the group can compute, through the steps of multi-level tiling.
void tile_in_levels(Schedule& schedule, BlockRef product, const CheckedGroup& group,
                    const TileStructure& structure);

}  // namespace tilewright
