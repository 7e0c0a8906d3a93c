#include "rules/rules.h"

#include <algorithm>
#include <ranges>

#include "analysis/contraction.h"
#include "rules/rule_list.h"
#include "rules/sum_runs.h"
#include "rules/tiling.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The tilings, with a branch that leaves a matrix-vector product to the rules after them.
Rule tile_or_leave(const Target& target, const std::vector<std::string>& families) {
  Rule tile = product_rule(target, families);
  if (!families.empty() && std::ranges::count(families, "none") == 0) return tile;
  return [tile, tilings = tilings_for(target, families)](Schedule& schedule, BlockRef ref) {
    const BlockSite block = site_of(schedule, ref);
    const auto matches = [&](const Tiling& tiling) {
      return !tiling.why_not(program_of(schedule), *block);
    };
    const bool competes =
        factors_of(*block) && product_rank(*block) < 2 && std::ranges::any_of(tilings, matches);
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

std::vector<Rule> default_rules(const Target& target, const std::vector<std::string>& families) {
  if (target.is_cpu()) {
    return {auto_inline, tile_or_leave(target, families), split_reduction, vectorize_rows,
            vectorize_results};
  }
  return {choose_launch,   auto_inline, tile_or_leave(target, families),
          split_reduction, fuse_rows,   auto_bind};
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
