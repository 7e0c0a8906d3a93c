// The way from a warpgroup's accumulators to global memory.
#pragma once

#include <optional>

#include "rules/tile_choice.h"
#include "rules/transfer.h"

namespace tilewright {

/// A block, and the positions of its iterators that follow the instruction's rows and columns.
struct TiledBlock {
  BlockRef block{};
  size_t rows = 0;
  size_t columns = 0;
};

/// The same for the axes of a buffer.
struct TiledAxes {
  size_t rows = 0;
  size_t columns = 0;
};

TiledAxes result_axes(const Schedule& schedule, const TiledBlock& block);
/// The block `reader`, which reads `buffer` with one plain iterator for each of these axes.
TiledBlock tiled_reader(const Schedule& schedule, BlockRef reader, BufferId buffer, TiledAxes axes);
/// The same for a reader of what `producer` writes.
TiledBlock tiled_reader(const Schedule& schedule, BlockRef reader, const TiledBlock& producer);
/// Whether the block's result is contiguous along the instruction's rows, rather than its columns.
bool stores_along_rows(const Schedule& schedule, const TiledBlock& block);

/// Moves a block that reads the accumulators under `loop`, and gives each warpgroup its own rows.
/// Returns the loops over one instruction's rows, and over the tile's columns.
std::pair<LoopRef, LoopRef> spread_over_warpgroups(Schedule& schedule, const TiledBlock& block,
                                                   const TileChoice& tile, LoopRef loop);

/// Schedules `finish`, which computes global results from the accumulators, under the loop in which
/// a CTA completes a tile. It decides how they leave, and may take `spare_bytes` of shared memory.
void attach_epilogue(Schedule& schedule, const TiledBlock& finish, const TileChoice& tile,
                     LoopRef loop, int64_t spare_bytes);

}  // namespace tilewright
