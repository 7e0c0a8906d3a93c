#pragma once

#include "ir/target.h"
#include "rules/contraction/tiling.h"

namespace tilewright {

/// A warp-specialized tiling for each pair of types that the target's wgmma multiplies.
std::vector<Tiling> wgmma_tilings(const Target& target);

}  // namespace tilewright
