// The elements that padding adds to a block: what they may read, and which of them matter.
#pragma once

#include <map>
#include <optional>

#include "ir/tree.h"

namespace tilewright {

/// The iterator that runs over the whole of one axis of an access, if there is one.
std::optional<size_t> spanning_iterator(const Program& program, const Block& block,
                                        const Access& access, size_t axis);

/// The block with new iterators of these `extents`, by their positions. A load that they take out
/// of a global buffer gives zero. The bindings, and the guard of the result, are left to the
/// caller.
Block with_larger_extents(const Program& program, Block block,
                          const std::map<size_t, Index>& extents);

/// The value of a spatial iterator from which on the block's results never reach global memory,
/// because a guard stops every store that depends on them. Nothing if there is no such value.
std::optional<Index> used_extent(const Program& program, const Block& block,
                                 const Iterator& iterator);

}  // namespace tilewright
