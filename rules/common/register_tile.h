// Register tiling for blocks that are no matmul. A "box" is the small tile of results that a GPU's
// thread, or a CPU's vector registers, hold.
#pragma once

#include <utility>

#include "rules/common/fusion.h"

namespace tilewright {

/// The block, with the iterator along which its result is contiguous as its last row.
FusedBlock by_results_in_memory_order(const Program& program, const BlockSite& site);

/// The blocks that have the anchor's results, and can compute them in the same box.
Fusion box_fusion_around(const Program& program, const FusedBlock& anchor);

/// At most `most` rows of fixed extent, other than the last, along which a box gains: because an
/// operand is contiguous along them, their windows overlap, or they share an operand. Best first.
std::vector<size_t> gainful_rows(const Program& program, const FusedBlock& anchor,
                                 const Fusion& fusion, size_t most);

/// Decides the box's extent along one of those rows, among the `options` up to `most`.
int64_t choose_side(Schedule& schedule, const Iterator& row, std::vector<int64_t> options,
                    int64_t most);

/// Splits each row of a store by its side. Returns the loops over the boxes, which are now
/// outermost, and each iterator's loop within a box.
std::pair<std::vector<LoopRef>, std::vector<LoopRef>> split_into_boxes(
    Schedule& schedule, const KernelBlock& store, const std::vector<int64_t>& sides);

}  // namespace tilewright
