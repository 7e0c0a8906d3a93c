// Copying a tile between global and shared memory with all the threads of a CTA, or of a warp.
#pragma once

#include <optional>

#include "rules/transfer.h"

namespace tilewright {

/// The most neighbouring values of a block's iterator, up to 16 bytes, that one of its global
/// accesses can take at once: they are contiguous, aligned, and all within its guards or all
/// beyond.
int64_t longest_vector(const Program& program, const Block& block, size_t iterator);

/// Stores a block's shared result so that its iterator `along` is contiguous, and `across` next.
void lay_out_rows(Schedule& schedule, BlockRef writer, size_t across, size_t along,
                  int64_t panel = 0);

/// Deals the tile to `threads` in vectors of `length`, so that neighbours take neighbouring ones.
/// With an intrinsic that loads from global memory, each vector is one call of it.
void copy_cooperatively(Schedule& schedule, BlockRef copy, const TileShape& shape, int64_t threads,
                        int64_t length, const std::optional<IntrinsicName>& intrinsic = {});

}  // namespace tilewright
