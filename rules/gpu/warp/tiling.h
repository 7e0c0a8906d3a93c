// Multi-level tiling for instructions whose operands are in registers, or for none.
#pragma once

#include "ir/target.h"
#include "rules/contraction/tiling.h"

namespace tilewright {

/// mma.sync, WMMA, dp4a and plain tiling, for each pair of types that the target can multiply.
std::vector<Tiling> warp_tilings(const Target& target);

}  // namespace tilewright
