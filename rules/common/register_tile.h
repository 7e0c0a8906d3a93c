// Register tiling for blocks that are no matmul. A "box" is the small tile of results that a GPU's
// thread, or a CPU's vector registers, hold.
#pragma once

#include <utility>

#include "rules/common/fusion.h"
#include "schedule/queries.h"

namespace tilewright {

/// The blocks that can compute their results in one box, and that box.
struct RegisterTile {
  RegisterTile(Schedule& owner, BlockRef block);

  Schedule& schedule;
  /// The block, with the iterator along which its result is contiguous as its last row.
  FusedBlock anchor;
  Fusion fusion;
  /// The box's extent along each row iterator, at first 1. The last runs in vectors.
  std::vector<int64_t> sides;

  const Program& program() const { return program_of(schedule); }
  const Target& target() const { return state_of(schedule).target; }
  int64_t length_of(size_t row) const { return anchor.row(row).extent.range().max; }

  /// At most `most` rows of fixed extent, other than the last, along which a box gains: because an
  /// operand is contiguous along them, their windows overlap, or they share an operand. Best first.
  std::vector<size_t> gainful_rows(size_t most) const;
  /// Decides the side along one of those rows, among the `options` up to `most`.
  void choose_side(size_t row, std::vector<int64_t> options, int64_t most);
  /// Splits each row of a store by its side. Returns the loops over the boxes, which are now
  /// outermost, and each iterator's loop within a box.
  std::pair<std::vector<LoopRef>, std::vector<LoopRef>> split_into_boxes(
      const KernelBlock& store) const;
};

}  // namespace tilewright
