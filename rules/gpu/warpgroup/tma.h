// Moving a tile between global and swizzled shared memory: by TMA where it can, else by threads.
#pragma once

#include <optional>
#include <vector>

#include "rules/gpu/shared_tiles.h"

namespace tilewright::warpgroup {

enum class TmaMode : std::uint8_t { kTiled, kIm2col };

/// The mode in which TMA can move such tiles for a block's global side, if it can.
std::optional<TmaMode> tma_mode(const Program& program, const Block& copy, const CopyTile& shape);
/// The same for a copy of `value`, which is written in those iterators.
std::optional<TmaMode> tma_mode(const Program& program, const std::vector<Iterator>& iterators,
                                const Expr& value, const CopyTile& shape);

/// Whether the tile is that many equal parts, each of which starts where a TMA box may.
bool divides_into_boxes(const Block& copy, const CopyTile& shape, int64_t parts);

/// Schedules a copy that has been moved into place, and lays its shared side out in swizzled
/// panels. Without a `mode`, a warpgroup's threads copy. With `rank`, each CTA along that loop
/// multicasts one part, which `divides_into_boxes` must allow.
void schedule_copy(Schedule& schedule, BlockRef copy, const CopyTile& shape,
                   std::optional<TmaMode> mode, std::optional<LoopRef> rank = std::nullopt);

/// Has TMA load the last two loops of a copy that has been moved into place, for threads to read.
void load_unswizzled(Schedule& schedule, BlockRef copy);

}  // namespace tilewright::warpgroup
