// Schedule rules: each turns one block into a family of schedules, by taking named decisions. To
// add a rule or a tiling, declare it in its machine's rules.h, and list it in rules.cc.
//
//   common/        what all rules are made of: decisions, loops, fusion, vector accesses
//   contraction/   what all tilings share: the matmul form, its steps, siblings, chains
//   gpu/           rules for blocks that are no matmul, and tiles in shared memory
//     warpgroup/   the warp-specialized tiling for wgmma and TMA
//     warp/        multi-level tiling for mma.sync, WMMA, dp4a and plain arithmetic
//   cpu/           the same kinds of rule for a CPU
#pragma once

#include <string>
#include <vector>

#include "ir/target.h"
#include "rules/contraction/tiling.h"

namespace tilewright {

/// The words that `--intrinsics` takes: the families that a sum of products may use, and "none".
const std::vector<std::string>& product_families();

/// The tilings that the target has, the newest generation first. If `families` is not empty, only
/// theirs. Throws InputError for a word that `product_families` lacks.
std::vector<Tiling> tilings_for(const Target& target,
                                const std::vector<std::string>& families = {});

/// The rule for sums of products: `tile_products` of `tilings_for`. Unless "none" is allowed, it
/// refuses one that nothing matches, with the reasons.
Rule product_rule(const Target& target, const std::vector<std::string>& families = {});

/// Likewise the tilings of a chain (contraction/chain.h), and the rule that offers one to them.
std::vector<Tiling> chain_tilings_for(const Target& target,
                                      const std::vector<std::string>& families = {});
Rule fuse_chains(std::vector<Tiling> tilings);
/// A line for each chain that one of the tilings would take, if the workload allowed `rescale`.
std::vector<std::string> chains_lacking_rescale(const Workload& workload, const Target& target,
                                                const std::vector<Tiling>& tilings);

/// Under `allow rescale`, offers to apply the scales of quantised factors to their sums.
void hoist_scales(Schedule& schedule, BlockRef block);
/// A line for each sum that it would take, if the workload allowed `rescale`.
std::vector<std::string> scales_lacking_rescale(const Workload& workload, const Target& target);

/// Inlines what a block reads of constants, and lays out a product's constant operand ahead of
/// time.
void prepare_constants(Schedule& schedule, BlockRef block);

/// Folds an elementwise temporary into its readers. Where that repeats work, it is a decision.
void auto_inline(Schedule& schedule, BlockRef block);

/// Sorts the rows of a product that pick their other factor by an index from data, so that it can
/// be tiled.
void group_rows(Schedule& schedule, BlockRef block);

/// Has a reduction skip the terms that a remainder of its indices rules out.
void split_residues(Schedule& schedule, BlockRef block);

/// Cuts a reduction that has few results, or a very long sum, into parts, which a second block
/// combines.
void split_reduction(Schedule& schedule, BlockRef block);

/// The rules for a target, in order. `families` is as for `tilings_for`.
std::vector<Rule> default_rules(const Target& target,
                                const std::vector<std::string>& families = {});

/// Runs each rule in turn on every block that no earlier one has scheduled, last block first.
void apply_rules(Schedule& schedule, const std::vector<Rule>& rules);

/// The program with each block bound plainly to threads, ready for lowering: the kernels that every
/// candidate is checked against.
Schedule reference_schedule(const Workload& workload, const Target& target);

}  // namespace tilewright
