// Stream-K's fixup: adding up the pieces of a tile that several workers have summed.
#pragma once

#include <vector>

#include "lower/context.h"

namespace tilewright::lowering {

/// The piece that a worker has just summed.
struct Piece {
  /// Whether the piece is less than a whole tile.
  kir::Expr is_partial;
  /// This worker, and the first and the last of the consecutive workers that share a partial tile.
  kir::Expr worker;
  kir::Expr first_worker;
  kir::Expr last_worker;
  /// For the host: 1 if any tile is cut at the launch's sizes, else 0.
  kir::Expr are_any_partial;
};

/// Has each `team` of consumers run `finish` only if it is the last to complete its piece, and with
/// the whole tile's `sums` in its registers. Adds the workspace and the kernel that this needs.
Nodes add_fixup(Context& context, const std::vector<BlockSite>& sums, const Piece& piece,
                int64_t team, Nodes finish);

}  // namespace tilewright::lowering
