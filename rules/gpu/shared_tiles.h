// Tiles in shared memory, for both GPU tilings: their layout, their copying by threads, and the
// room that a pipeline's stages take.
#pragma once

#include <array>

#include "rules/contraction/tiling_steps.h"

namespace tilewright {

/// A tile, by two iterators of the block that copies it. Its other iterators take one value.
struct CopyTile {
  /// The positions of the iterator that steps from row to row, and of the one along a row.
  size_t across = 0;
  size_t along = 0;
  int64_t rows = 0;
  int64_t row_length = 0;
};

/// The tile with these `extents` at the iterators `axes`, whose rows run along `axes[along]`.
inline CopyTile copy_tile(std::array<size_t, 2> axes, std::array<int64_t, 2> extents,
                          size_t along) {
  return {axes[1 - along], axes[along], extents[1 - along], extents[along]};
}

/// Stores a block's shared result so that its iterator `along` is contiguous, and `across` next.
void lay_out_rows(Schedule& schedule, BlockRef writer, size_t across, size_t along,
                  int64_t panel = 0);

/// The most elements of the tile's rows that a thread can move with one global access.
int64_t longest_access(const Schedule& schedule, BlockRef copy, const CopyTile& tile);

struct ThreadCopy {
  int64_t threads = 0;
  /// The elements of one access, and the most accesses that a thread has in flight.
  int64_t vector = 1;
  int64_t in_flight = 16;
};

/// Spreads a tile over threads so that neighbours take neighbouring vectors, which coalesces them.
/// `loops` are the copy's own, with the tile's two innermost. Returns the loop within a vector.
///
///   for row, column   ->   for thread: for round: for unrolled access: for element
LoopRef spread_over_threads(Schedule& schedule, const std::vector<LoopRef>& loops,
                            const CopyTile& tile, const ThreadCopy& how);

/// The shared memory that each CTA may take, if an SM is to hold so many.
int64_t shared_budget(const Target& target, int64_t ctas_per_sm);

/// The shared memory of a product's kernel, before its loop over K is pipelined.
struct SharedBytes {
  /// What is filled in each iteration of that loop, and all the rest, such as the epilogue's.
  int64_t per_stage = 0;
  int64_t other = 0;
};
SharedBytes shared_bytes_of(const MatmulForm& form, LoopRef mainloop);

}  // namespace tilewright
