// Blocks that work on the rows of one long reduction, on a GPU or a CPU.
#pragma once

#include <utility>

#include "rules/common/fusion.h"
#include "tilewright/extension.h"

namespace tilewright {

/// Whether the block reduces 32 terms or more, over columns that can be fused into one.
bool has_long_rows(const FusedBlock& anchor);
/// Whether a row has one axis of fixed length, so that its values can be kept between blocks.
bool can_keep_rows(const FusedBlock& anchor);

/// Whether the block computes a value for each column, rather than one for the row.
bool is_wide(const FusedBlock& block);

/// Whether the block reduces each group of a row's columns (column_groups.h). Its columns are then
/// the group, and the term.
bool reduces_groups(const FusedBlock& block);
/// The columns in the longest and the shortest group that a block of the fusion reduces; or zeros.
Interval group_lengths(const Fusion& fusion);
/// If the block reduces groups, has `fuse` take a reduction over the whole rows whose kernel it can
/// join. If that leaves it unscheduled, makes each of its groups a row.
void take_column_groups(Schedule& schedule, BlockRef block, const Rule& fuse);

/// The blocks that work on the anchor's rows. Unless the kernel `keeps` a row's values, no block
/// joins that reads a value which another computes for each column.
Fusion row_fusion_around(const Program& program, const FusedBlock& anchor, bool keeps);

/// Leaves a reduction with one reducing iterator, the last, whose extent `step` divides.
void pad_to_whole_steps(Schedule& schedule, BlockRef block, int64_t step);

/// Moves the loops that pick a row outermost. Returns those, and the others.
std::pair<std::vector<LoopRef>, std::vector<LoopRef>> put_rows_first(Schedule& schedule,
                                                                     const KernelBlock& store);

/// Of a block's `loops` within a row, moves those with several iterations inward, and returns them.
std::vector<LoopRef> put_columns_last(Schedule& schedule, std::vector<LoopRef> loops);

}  // namespace tilewright
