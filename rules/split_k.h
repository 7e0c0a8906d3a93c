// Where a product has too few tiles for the processors, several CTAs share the terms of each.
#pragma once

#include "rules/epilogue.h"

namespace tilewright {

struct Split {
  int64_t parts = 1;
  /// Whether the parts are the CTAs of a cluster, which sum them through shared memory. If not,
  /// they go to the workspace, for a later kernel.
  bool in_cluster = false;
};

/// For `tiles` tiles of `steps` slots each. Unless the sum `can_pad`, the parts must divide those.
Split choose_split(Schedule& schedule, const TileChoice& tile, int64_t tiles, int64_t steps,
                   bool can_pad);

/// The shared memory in which a CTA offers its partial sums to the cluster.
int64_t partial_bytes(const TileChoice& tile);

/// The blocks that follow the product, where a cluster sums the parts.
struct ClusterSum {
  /// Copies a CTA's sums out of its registers; adds all ranks' copies; and computes the results.
  TiledBlock offer;
  TiledBlock combine;
  TiledBlock finish;
};

/// Moves the offer under `rank`, and has each CTA of a sibling loop under `tile_loop` sum and
/// finish its share of the tile, adding in the order of the ranks.
void sum_in_cluster(Schedule& schedule, const ClusterSum& blocks, const TileChoice& tile,
                    LoopRef tile_loop, LoopRef rank);

}  // namespace tilewright
