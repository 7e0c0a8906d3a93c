// The way from a tensor-core kernel's accumulators to global memory.
#pragma once

#include <optional>

#include "rules/tile_choice.h"
#include "rules/transfer.h"

namespace tilewright {

class Epilogue {
 public:
  /// Takes the reduction's sums into registers, decides how the results leave, and adds the blocks
  /// for that. The reduction's iterators at `rows` and `columns` are the instruction's.
  Epilogue(Schedule& schedule, BlockRef reduction, size_t rows, size_t columns,
           const TileChoice& tile);

  /// Moves the blocks under the loop in which a CTA finishes one tile, and schedules them. They may
  /// take `spare_bytes` of shared memory.
  void attach(LoopRef loop, int64_t spare_bytes);

 private:
  /// Where the instruction's rows and columns are among a block's iterators.
  struct Axes {
    size_t rows = 0;
    size_t columns = 0;
  };

  TileShape staged_shape(int64_t chunk) const;
  int64_t choose_chunk(int64_t spare_bytes);
  void stage_by_matrices(BlockRef stage, int64_t chunk);

  Schedule& schedule_;
  TileChoice tile_;
  /// Computes each result from its sum.
  BlockRef finish_;
  Axes in_finish_;
  /// If set, the copies from shared memory to global, and from registers to shared.
  std::optional<BlockRef> store_;
  std::optional<BlockRef> stage_;
  Axes in_result_;
  DType type_{};
  bool rows_are_contiguous_ = false;
  bool is_mapped_ = false;
};

}  // namespace tilewright
