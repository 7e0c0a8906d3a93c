#include "rules/rules.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "analysis/contraction.h"
#include "rules/common/column_groups.h"
#include "rules/common/reductions.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/pooling.h"
#include "rules/cpu/rules.h"
#include "rules/gpu/rules.h"
#include "schedule/queries.h"
#include "support/text.h"

namespace tilewright {
namespace {

bool is_allowed(const std::vector<std::string>& families, const std::string& family) {
  return families.empty() || std::ranges::count(families, family) != 0;
}

bool any_matches(const std::vector<Tiling>& tilings, const Program& program, const Block& block) {
  return std::ranges::any_of(tilings,
                             [&](const Tiling& tiling) { return !tiling.why_not(program, block); });
}

/// Decides, once for the program, whether its kernels use programmatic dependent launch.
void choose_launch(Schedule& schedule, BlockRef /*block*/) {
  constexpr std::string_view kName = "launch";
  const std::vector<Decision> taken = decisions_of(state_of(schedule).trace);
  if (!state_of(schedule).target.has_dependent_launch() || program_of(schedule).dependent_launch ||
      std::ranges::count(taken, kName, &Decision::name) != 0) {
    return;
  }
  if (schedule.sample_branch(kName, {"dependent", "plain"}) == 0) schedule.dependent_launch();
}

/// Makes a row of each group that is reduced in a product's result, so that they form a chain.
void split_product_groups(Schedule& schedule, BlockRef block) {
  const auto groups = column_groups_of(program_of(schedule), *site_of(schedule, block));
  if (groups && groups->has_product()) split_column_groups(schedule, *groups);
}

/// Decides whether a pooling joins the kernel of the product before it.
void split_windows(Schedule& schedule, BlockRef block) {
  const std::vector<Pooled> path = pooled_blocks(program_of(schedule), *site_of(schedule, block));
  if (!path.empty() && schedule.sample_branch("pooling", {"in_tile", "apart"}) == 0) {
    split_pooled_blocks(schedule, block, path);
  }
}

/// The tilings, with a branch that leaves a matrix-vector product to the rules after them.
Rule tile_or_leave(const Target& target, const std::vector<std::string>& families) {
  Rule tile = product_rule(target, families);
  if (!is_allowed(families, "none")) return tile;
  return [tile, tilings = tilings_for(target, families)](Schedule& schedule, BlockRef ref) {
    const BlockSite block = site_of(schedule, ref);
    const bool competes = factors_of(*block) && product_rank(*block) < 2 &&
                          any_matches(tilings, program_of(schedule), *block);
    if (competes && !has_short_runs(*block)) return;
    if (!competes || schedule.sample_branch("product", {"tiled", "direct"}) == 0) {
      tile(schedule, ref);
    }
  };
}

}  // namespace

const std::vector<std::string>& product_families() {
  static const std::vector<std::string> kFamilies{"wgmma", "mma", "wmma", "dp4a", "vnni", "none"};
  return kFamilies;
}

std::vector<Tiling> tilings_for(const Target& target, const std::vector<std::string>& families) {
  for (const std::string& family : families) {
    if (std::ranges::count(product_families(), family) != 0) continue;
    fail<InputError>("unknown intrinsic family '{}': use {}", family,
                     join(product_families(), ", "));
  }
  std::vector<Tiling> tilings = target.is_cpu() ? cpu_tilings(target) : wgmma_tilings(target);
  if (!target.is_cpu()) std::ranges::move(warp_tilings(target), std::back_inserter(tilings));
  std::erase_if(tilings,
                [&](const Tiling& tiling) { return !is_allowed(families, tiling.family); });
  return tilings;
}

std::vector<Tiling> chain_tilings_for(const Target& target,
                                      const std::vector<std::string>& families) {
  std::vector<Tiling> tilings =
      target.is_cpu() ? cpu_chain_tilings(target) : wgmma_row_tilings(target);
  if (!target.is_cpu()) {
    std::ranges::move(wgmma_chain_tilings(target), std::back_inserter(tilings));
    std::ranges::move(warp_chain_tilings(target), std::back_inserter(tilings));
  }
  std::erase_if(tilings,
                [&](const Tiling& tiling) { return !is_allowed(families, tiling.family); });
  return tilings;
}

Rule product_rule(const Target& target, const std::vector<std::string>& families) {
  std::vector<Tiling> tilings = tilings_for(target, families);
  Rule tile = tile_products(tilings);
  if (is_allowed(families, "none")) return tile;
  return [tile, tilings, arch = target.arch_name()](Schedule& schedule, BlockRef ref) {
    const Program& program = program_of(schedule);
    const BlockSite block = site_of(schedule, ref);
    if (factors_of(*block) && !any_matches(tilings, program, *block) &&
        !is_group_sum(program, *block)) {
      refuse("none of the allowed intrinsics takes block {}: {}", block->name,
             tilings.empty() ? arch + " has none of them"
                             : join(why_not_tiled(program, *block, tilings), "; "));
    }
    tile(schedule, ref);
  };
}

std::vector<Rule> default_rules(const Target& target, const std::vector<std::string>& families) {
  std::vector<Rule> rules{hoist_scales,
                          split_windows,
                          split_product_groups,
                          prepare_constants,
                          fuse_chains(chain_tilings_for(target, families)),
                          auto_inline,
                          group_rows,
                          split_residues,
                          tile_or_leave(target, families),
                          split_reduction};
  if (target.is_cpu()) {
    rules.insert(rules.end(), {vectorize_rows, vectorize_results});
  } else {
    rules.insert(rules.begin(), choose_launch);
    rules.insert(rules.end(), {fuse_rows, auto_bind});
  }
  return rules;
}

void apply_rules(Schedule& schedule, const std::vector<Rule>& rules) {
  for (const Rule& rule : rules) {
    std::vector<NodeId> seen;
    // A rule may add, move and remove blocks, so each is looked for afresh.
    const auto next_block = [&]() -> std::optional<NodeId> {
      const std::vector<BlockSite> blocks = blocks_of(program_of(schedule));
      for (const BlockSite& block : std::views::reverse(blocks)) {
        const bool is_new = std::ranges::count(seen, block->id) == 0;
        if (is_new && is_unscheduled(program_of(schedule), block)) return block->id;
      }
      return std::nullopt;
    };
    while (const std::optional<NodeId> block = next_block()) {
      seen.push_back(*block);
      rule(schedule, handle_of(schedule, *block));
    }
  }
}

}  // namespace tilewright
