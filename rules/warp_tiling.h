// Multi-level tiling for instructions whose operands are in registers, or for none.
#pragma once

#include <string>
#include <vector>

#include "rules/checked_group.h"
#include "rules/tiling.h"

namespace tilewright {

/// One branch of the space. Of the `variants` that can compute a product, it takes the one that
/// converts and transposes the least.
Tiling multi_level_tiling(std::string family, std::string name, std::vector<CheckedGroup> variants,
                          const TileStructure& structure);

}  // namespace tilewright
