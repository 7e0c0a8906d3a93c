// Offers a product and the blocks along its rows (contraction/chain.h) to the tilings that make one
// kernel of them. The branch `apart` leaves them to the later rules.

#include <algorithm>
#include <ranges>
#include <utility>

#include "analysis/dataflow.h"
#include "frontend/workload.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/simplify_chain.h"
#include "rules/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// Those of the tilings that would take the chain, once it has been simplified.
std::vector<const Tiling*> takers_of(Schedule schedule, BlockRef head,
                                     const std::vector<Tiling>& tilings) {
  simplify_chain(schedule, head);
  std::vector<const Tiling*> takers;
  for (const Tiling& tiling : tilings) {
    if (!tiling.why_not(program_of(schedule), *site_of(schedule, head))) takers.push_back(&tiling);
  }
  return takers;
}

/// Has `auto_inline` see what the block reads from outside the chain, and what that reads in turn.
void inline_sources(Schedule& schedule, const Chain& chain, NodeId reader,
                    std::vector<NodeId>& seen) {
  while (true) {
    const Program& program = program_of(schedule);
    const std::vector<BlockSite> sources = producers_of(program, *locate<Block>(program, reader));
    const auto source = std::ranges::find_if(sources, [&](const BlockSite& site) {
      return !chain.contains(site->id) && std::ranges::count(seen, site->id) == 0 &&
             is_unscheduled(program, site);
    });
    if (source == sources.end()) return;
    auto_inline(schedule, handle_of(schedule, seen.emplace_back((*source)->id)));
  }
}

}  // namespace

std::vector<std::string> chains_lacking_rescale(const Workload& workload, const Target& target,
                                                const std::vector<Tiling>& tilings) {
  std::vector<std::string> lines;
  Workload::Impl allowed = impl_of(workload);
  if (std::exchange(allowed.program.allow.rescale, true)) return lines;
  const Program program = allowed.program;
  const Workload rescaled = make_workload(std::move(allowed));
  for (const BlockSite& head : blocks_of(program)) {
    const std::optional<Chain> chain = chain_from(program, head);
    if (!chain || chain->is_streamable) continue;
    const auto is_fused = [&](const Workload& variant) {
      Schedule schedule = make_schedule(variant, target);
      const BlockRef block = schedule.get_block(static_cast<int64_t>(head.nest));
      return !takers_of(schedule, block, tilings).empty();
    };
    if (is_fused(workload) || !is_fused(rescaled)) continue;
    lines.push_back(fmt::format("blocks {} to {} could be one kernel, but that needs allow rescale",
                                head->name, chain->blocks.back().site->name));
  }
  return lines;
}

Rule fuse_chains(std::vector<Tiling> tilings) {
  return [tilings = std::move(tilings)](Schedule& schedule, BlockRef head) {
    if (tilings.empty() ||
        !path_to_group_sum(program_of(schedule), *site_of(schedule, head)).empty())
      return;
    const std::optional<Chain> chain = chain_from(program_of(schedule), site_of(schedule, head));
    if (!chain) return;
    const std::vector<const Tiling*> takers = takers_of(schedule, head, tilings);
    if (takers.empty()) return;
    std::vector<std::string> names;
    names.reserve(takers.size() + 1);
    for (const Tiling* tiling : takers) names.push_back(tiling->name);
    const bool yields = is_end_of_longer_chain(program_of(schedule), *chain);
    names.emplace(yields ? names.begin() : names.end(), "apart");
    const auto chosen =
        std::ranges::find(takers, names[schedule.sample_branch("group", names)], &Tiling::name);
    if (chosen == takers.end()) return;

    std::vector<NodeId> seen;
    for (const ChainBlock& block : std::views::reverse(chain->blocks)) {
      inline_sources(schedule, *chain, block.site->id, seen);
    }
    simplify_chain(schedule, head);
    (*chosen)->apply(schedule, head);
  };
}

}  // namespace tilewright
