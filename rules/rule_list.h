// The built-in rules and tilings, which rules.cc lists for each target. To add one, declare it in
// its machine's folder, and give it a place in `default_rules` or `tilings_for`.
//
//   common/        what all rules are made of: decisions, loops, fusion, vector accesses
//   contraction/   what all tilings share: the matmul form, its steps, sibling products
//   gpu/           rules for blocks that are no matmul, and tiles in shared memory
//     warpgroup/   the warp-specialized tiling for wgmma and TMA
//     warp/        multi-level tiling for mma.sync, WMMA, dp4a and plain arithmetic
//   cpu/           the same kinds of rule for a CPU
#pragma once

#include "rules/contraction/tiling.h"
#include "rules/cpu/rules.h"
#include "rules/gpu/rules.h"
#include "rules/rules.h"

namespace tilewright {

/// Folds an elementwise temporary into its readers. Where that repeats work, it is a decision.
void auto_inline(Schedule& schedule, BlockRef block);

/// Cuts a reduction that has few results, or a very long sum, into parts, which a second block
/// combines.
void split_reduction(Schedule& schedule, BlockRef block);

/// The tilings that the target has, the newest generation first. If `families` is not empty, only
/// theirs. Throws InputError for a word that `product_families` lacks.
std::vector<Tiling> tilings_for(const Target& target,
                                const std::vector<std::string>& families = {});

/// The rule for sums of products: `tile_products` of `tilings_for`. Unless "none" is allowed, it
/// refuses one that nothing matches, with the reasons.
Rule product_rule(const Target& target, const std::vector<std::string>& families = {});

}  // namespace tilewright
