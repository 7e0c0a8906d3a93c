#pragma once

#include <vector>

#include "rules/tiling.h"

namespace tilewright {

/// One for each of the target's groups whose instruction a warpgroup issues on shared operands.
std::vector<Tiling> wgmma_tilings(const Target& target);

}  // namespace tilewright
