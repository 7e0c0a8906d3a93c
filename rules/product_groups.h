// The built-in groups of warp-level and thread-level instructions.
#pragma once

#include <vector>

#include "rules/tiling.h"

namespace tilewright {

/// mma.sync, WMMA, dp4a and plain tiling, for each pair of types that the target can multiply.
std::vector<Tiling> warp_tilings(const Target& target);

}  // namespace tilewright
