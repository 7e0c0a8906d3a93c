// What one warp-wide load or store of an ordinary block looks like to the memory system.
#pragma once

#include <functional>

#include "ir/tree.h"

namespace tilewright {

inline constexpr int64_t kLineBytes = 128;
inline constexpr int64_t kSectorBytes = 32;

struct WarpAccess {
  /// The elements that each lane takes at once.
  double width = 1;
  /// The passes through L1 or shared memory: one for each 128 bytes, or each line, that it touches.
  double passes = 1;
  /// The bytes of the 32-byte sectors that it touches, over those that it needs.
  double waste = 1;
  /// The divisions and comparisons that its address and its guard take.
  double index_work = 0;
};

/// `size_of` gives the value of each dynamic size.
WarpAccess warp_access(const Program& program, const BlockSite& block, const Access& access,
                       const std::function<int64_t(const Var&)>& size_of);

}  // namespace tilewright
