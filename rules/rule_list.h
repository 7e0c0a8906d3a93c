// The built-in rules. Each has a file of its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "intrinsics/groups.h"
#include "ir/tree.h"
#include "rules/rules.h"

namespace tilewright {

/// Folds an elementwise temporary into its readers, unless they would grow too large.
void auto_inline(Schedule& schedule, BlockRef block);

/// Tiles a sum of products for each of `groups` that matches it, as one branch of the space each.
Rule tensor_core_tiling(std::vector<IntrinsicGroup> groups);
/// Why that rule cannot give the block to the group; nothing if it can.
std::optional<std::string> why_not_tiled(const Block& block, const IntrinsicGroup& group);

/// Gives each thread a few results of a reduction, in registers. With `fuses`, the thread also runs
/// their elementwise consumer.
Rule bind_reduction(bool fuses);
/// Gives each thread one point of the spatial loops. It takes any block.
void auto_bind(Schedule& schedule, BlockRef block);

}  // namespace tilewright
