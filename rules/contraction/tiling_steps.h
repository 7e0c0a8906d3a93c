// The steps that all tilings share, in the order in which they take them.
//
// From these each tiling makes the same four, which touch no loop around the product's own:
//
//   start_tiling           the matmul form
//   prepare_blocks         the copies around the product, and their padding to whole tiles
//   split_loops            the tile's levels, under serial `tile_loops`
//   schedule_within_tile   the operands' way in, the epilogue and the pipeline
//
// Between them, its rule takes the steps that make a grid, such as split-K and binding those loops.
// To tile a product inside other loops, leave those out, and make the loops after `prepare_blocks`,
// since padding needs unscheduled blocks. They must leave the product one loop for each iterator,
// in order, as `compute_at` does; and whole tiles, or on a CPU, any rows along M.
#pragma once

#include <vector>

#include "rules/contraction/matmul_form.h"

namespace tilewright {

/// Transposes the product: M and A change places with N and B.
void swap_operands(MatmulForm& form);

/// Split-K, where a product has too few results to fill the machine: decides whether to cut K into
/// parts. They join the batch, and a new block, which is left to later rules, adds them up.
void offer_split_k(MatmulForm& form);

/// The largest extents that any sizes give a product.
struct ProblemShape {
  MN<int64_t> extents{};
  int64_t k = 0;
  /// How many independent products there are: the points of the spatial iterators but M and N.
  int64_t batch = 1;
  /// The points of the reducing iterators but K, such as the taps of a filter.
  int64_t window = 1;
  /// The terms of its group sum, which are no part of the batch.
  int64_t groups = 1;
};
ProblemShape problem_shape(const MatmulForm& form);

/// Whether both factors are zero in some steps of the window, or of the batch, whatever M, N and K
/// are.
bool has_idle_steps(const MatmulForm& form);

/// Whether the data says which rows each of the batch has, as after `group_rows`. It looks at the
/// epilogue, so the sums must be in registers.
bool has_grouped_rows(const MatmulForm& form);
/// For a product that has been tiled: skips the tiles that then have no row.
void trim_empty_tiles(Schedule& schedule, BlockRef product);

/// The block that copies an operand to a faster memory.
struct OperandCopy {
  BlockRef block{};
  /// The positions of its iterators that follow M or N, and K.
  std::array<size_t, 2> axes{};
  /// Whether it runs along K, rather than along M or N.
  bool is_k_major = true;
};

/// Where a block's iterator stands among those of a copy that `reindex` makes of its `factor`.
size_t position_in_copy(const Block& block, const Expr& factor, size_t iterator);
/// The value of A or B, as the first of `readers` has it.
Expr operand_value(const MatmulForm& form, const std::vector<BlockRef>& readers, size_t axis);
/// Has `readers`, which are products that share A or B, read it from a new copy in `scope`.
OperandCopy copy_operand(const MatmulForm& form, const std::vector<BlockRef>& readers, size_t axis,
                         Scope scope);

/// Has a product accumulate in registers, and returns the block that takes the sums from there: its
/// sole consumer, or else a new copy.
BlockRef accumulate_in_registers(Schedule& schedule, BlockRef product);

/// The axes of a block's result that follow M and N.
MN<size_t> result_axes(const Schedule& schedule, const TiledBlock& block);
/// Finds M and N in `reader`, which indexes these `axes` of `buffer` with plain iterators.
TiledBlock tiled_reader(const Schedule& schedule, BlockRef reader, BufferId buffer,
                        MN<size_t> axes);
/// The same for a reader of what `producer` writes.
TiledBlock tiled_reader(const Schedule& schedule, BlockRef reader, const TiledBlock& producer);
/// Has the block write to `scope`, and returns the new block that copies its result from there.
TiledBlock write_through(Schedule& schedule, const TiledBlock& block, Scope scope);
/// kM if the block's result is contiguous along M; else kN.
size_t stored_along(const Schedule& schedule, const TiledBlock& block);

/// Rounds M, N and K up to these multiples, in the products and in the copies around them.
void pad_to_tiles(const MatmulForm& form, MN<int64_t> multiples, int64_t k_multiple);

/// A product's own loops, before they are tiled.
struct MatmulLoops {
  std::vector<LoopRef> batch;
  std::vector<LoopRef> window;
  MN<LoopRef> mn{};
  LoopRef k{};
  /// The loop over the groups, if there is a group sum.
  std::vector<LoopRef> groups;
};
MatmulLoops matmul_loops(const MatmulForm& form, BlockRef product);

/// Makes one loop to pipeline of those over the window and the stages of K. Only the outermost of
/// fused loops may be dynamic, so if another is, the innermost alone is pipelined.
LoopRef fuse_mainloop(Schedule& schedule, const std::vector<LoopRef>& stages);

/// Moves a block that reads the sums under `loop`, with the axis `along` innermost and the other
/// next. Returns its loops over M and N there.
MN<LoopRef> attach_reader(Schedule& schedule, const TiledBlock& reader, LoopRef loop,
                          size_t along = kN);

}  // namespace tilewright
