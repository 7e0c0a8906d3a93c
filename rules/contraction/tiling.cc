#include "rules/contraction/tiling.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/tiling_steps.h"
#include "schedule/queries.h"

namespace tilewright {

Rule tile_products(std::vector<Tiling> tilings) {
  return [tilings = std::move(tilings)](Schedule& schedule, BlockRef ref) {
    const BlockSite block = site_of(schedule, ref);
    if (!factors_of(*block)) return;
    std::vector<const Tiling*> matching;
    std::vector<std::string> names;
    for (const Tiling& tiling : tilings) {
      if (tiling.why_not(program_of(schedule), *block)) continue;
      matching.push_back(&tiling);
      names.push_back(tiling.name);
    }
    if (matching.empty()) return;
    matching[schedule.sample_branch("group", names)]->apply(schedule, ref);
    trim_empty_tiles(schedule, ref);
  };
}

std::vector<std::string> why_not_tiled(const Program& program, const Block& block,
                                       const std::vector<Tiling>& tilings) {
  std::vector<std::string> lines;
  if (!factors_of(block) || is_group_sum(program, block)) return lines;
  for (const Tiling& first : tilings) {
    if (&*std::ranges::find(tilings, first.name, &Tiling::name) != &first) continue;
    std::vector<std::optional<std::string>> reasons;
    for (const Tiling& tiling : tilings) {
      if (tiling.name == first.name) reasons.push_back(tiling.why_not(program, block));
    }
    if (std::ranges::count(reasons, std::optional<std::string>()) != 0) continue;
    // Most are for other types, and say so. The rarest reason is that of one which got further.
    const auto count_of = [&](const auto& reason) { return std::ranges::count(reasons, reason); };
    lines.push_back(first.name + ": " + *std::ranges::min(reasons, {}, count_of));
  }
  return lines;
}

}  // namespace tilewright
