// Pooling after a product, with windows that do not overlap. Once the product walks the places of a
// window by one iterator, the pooling is its group sum (contraction/group_sums.h), and so joins its
// kernel:
//
//   S[y, o] += X[y + r, c] * W[o, r, c]              S[g, y, o] += X[2 y + g + r, c] * W[o, r, c]
//   Y[y, o] max= f(S[2 y + g, o])             ->     Y[y, o] max= f(S[g, y, o])
//
// No sum is computed twice, and none is stored. It costs a second set of registers.
#pragma once

#include <vector>

#include "ir/tree.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// A block before the pooling, and its iterator that each of the pooling's terms steps along.
struct Pooled {
  BlockSite site;
  std::vector<size_t> iterators;
};

/// The blocks from a product of matrices to the block, each of which is the sole reader of the one
/// before. Empty unless the block is such a pooling.
std::vector<Pooled> pooled_blocks(const Program& program, const Block& pooling);
void split_pooled_blocks(Schedule& schedule, BlockRef pooling, const std::vector<Pooled>& path);

}  // namespace tilewright
