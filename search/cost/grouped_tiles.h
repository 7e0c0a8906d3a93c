// A kernel whose rows are grouped by an index from data has as many tiles as any data could need,
// and skips the empty ones. This says how many are left if the indices are uniform.
#pragma once

#include <optional>

#include "analysis/resources.h"

namespace tilewright {

struct GroupedTiles {
  /// The grid's loop over the sorted tiles.
  LoopPtr loop;
  /// The values of the index; how many of them some row has; and the tiles that they then fill.
  double groups = 0;
  double used_groups = 0;
  double used_tiles = 0;

  /// The groups in a run of so many tiles.
  double groups_in(double tiles) const;
};

/// Nothing unless the kernel's rows are grouped. It is for the largest sizes.
std::optional<GroupedTiles> grouped_tiles_of(const Program& program, size_t nest,
                                             const Resources& resources);
/// Whether the group of a tile's rows picks what the load reads.
bool is_picked_by_group(const Access& load);

}  // namespace tilewright
