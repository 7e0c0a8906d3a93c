// A GPU's tilings, and its rules for the blocks that no tiling takes.
#pragma once

#include "ir/target.h"
#include "rules/contraction/chain.h"
#include "rules/contraction/tiling.h"

namespace tilewright {

/// A warp-specialized tiling for each pair of types that the target's wgmma multiplies.
std::vector<Tiling> wgmma_tilings(const Target& target);
/// The same for a chain (rules/contraction/chain.h).
std::vector<Tiling> wgmma_chain_tilings(const Target& target);
/// The same for a chain with one product, whose epilogue reduces the rows of ordinary tiles.
std::vector<Tiling> wgmma_row_tilings(const Target& target);
/// mma.sync, WMMA, dp4a and plain tiling, for each pair of types that the target can multiply.
std::vector<Tiling> warp_tilings(const Target& target);
/// mma.sync for a chain.
std::vector<Tiling> warp_chain_tilings(const Target& target);

/// Schedules the blocks that `split_columns` has returned.
void combine_parts(Schedule& schedule, std::vector<ChainBlock> blocks);

/// Shares each row of a long reduction among threads, in one kernel with the other blocks that
/// work on those rows.
void fuse_rows(Schedule& schedule, BlockRef block);
/// The most accumulators among which `fuse_rows` can share the terms of each result, or 1.
std::int64_t most_row_threads(const Schedule& schedule, BlockRef block);
/// Gives each thread a few results, in one kernel with the other blocks that have those results.
/// It takes any block.
void auto_bind(Schedule& schedule, BlockRef block);

}  // namespace tilewright
