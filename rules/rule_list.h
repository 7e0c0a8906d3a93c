// The built-in rules. Each has a file of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "intrinsics/groups.h"
#include "ir/tree.h"
#include "rules/rules.h"

namespace tilewright {

/// Decides, once for the program, whether its kernels are launched dependently.
void choose_launch(Schedule& schedule, BlockRef block);
/// Folds an elementwise temporary into its readers. Where that repeats work, it is a decision.
void auto_inline(Schedule& schedule, BlockRef block);

/// Tiles a sum of products for each of `groups` that matches it, as one branch of the space each.
Rule tensor_core_tiling(std::vector<IntrinsicGroup> groups);
/// Why that rule cannot give the block to the group; nothing if it can.
std::optional<std::string> why_not_tiled(const Block& block, const IntrinsicGroup& group);

/// Cuts a reduction that has few results into parts, which a second block combines.
void split_reduction(Schedule& schedule, BlockRef block);
/// Shares each row of a long reduction among threads, in one kernel with the other blocks that
/// work on those rows.
void fuse_rows(Schedule& schedule, BlockRef block);
/// Gives each thread a few results, in one kernel with the other blocks that have those results.
/// It takes any block.
void auto_bind(Schedule& schedule, BlockRef block);

}  // namespace tilewright
