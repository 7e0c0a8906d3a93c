// Matching a tile of the program with the meaning of an intrinsic.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/tensor_map.h"
#include "ir/intrinsic.h"
#include "ir/tree.h"

namespace tilewright {

/// Shortens a TMA box to `extent` along one axis of its view. The extent depends on sizes alone.
struct BoxCut {
  size_t axis = 0;
  Index extent;
};

/// The part of a buffer that stands in for one operand of an intrinsic.
struct TileOperand {
  /// In terms of `coordinates` and the loops around the tile. A global one is indexed as `view`
  /// says, or else is `flattened`.
  Access access;
  /// The tile's loop for each axis of the operand.
  std::vector<Var> coordinates;
  /// Where this fails, the whole operand reads as zero.
  Guard predicate;
  std::optional<MapView> view;
  /// For a TMA load: an axis of the view whose out-of-bounds elements no result depends on, so that
  /// they need not be filled with zeros.
  std::optional<size_t> loose_axis;
  /// Set by lowering, for a box at the edge of a tensor or of a balanced tile.
  std::optional<BoxCut> cut;

  std::function<bool(const Var&)> is_coordinate() const;
  /// Whether `along` is the row of the TMA box. TMA packs a box densely in shared memory, so a box
  /// with fewer rows keeps the layout of the full one, and a box with shorter rows does not.
  bool counts_rows(const Index& along) const {
    return coordinates.size() > 1 && along == coordinates.front();
  }
};

/// One of the block's cases (cases.h). Its guard holds in all of a tile or in none.
struct TileCase {
  Guard guard;
  /// The result, then the sources.
  std::vector<TileOperand> operands;
};

struct TileMatch {
  std::vector<TileCase> cases;
  /// Where the tile runs at all. Conditions that differ within it have gone into tensor maps.
  Guard guard;
};

/// Matches the tile around `block` with `intrinsic`, or throws ScheduleError with the difference.
/// Layouts are left to lowering, since later steps may still change them.
TileMatch match_tile(const Program& program, const BlockSite& block, const Intrinsic& intrinsic);

/// A load, and the guard outside which it reads as zero, if `value` is no more than that.
struct ZeroPaddedLoad {
  Access access;
  Guard guard;
};
std::optional<ZeroPaddedLoad> as_zero_padded_load(const Expr& value);
/// The same for each of the value's cases. Empty unless all are such loads.
std::vector<ZeroPaddedLoad> as_zero_padded_loads(const Expr& value);

}  // namespace tilewright
