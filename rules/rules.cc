#include "rules/rules.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "rules/rule_list.h"
#include "schedule/queries.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// Refuses each sum of products that is still unscheduled, with every group's reason.
Rule forbid_plain_products(const Target& target, std::vector<IntrinsicGroup> groups) {
  return [arch = target.arch_name(), groups = std::move(groups)](Schedule& schedule, BlockRef ref) {
    const BlockSite block = site_of(schedule, ref);
    if (!factors_of(*block)) return;
    const std::string reasons = join(groups, "; ", [&](const IntrinsicGroup& group) {
      return why_not_tiled(*block, group).value_or("it was not tried");
    });
    refuse("none of the allowed intrinsics takes block {}: {}", block->name,
           groups.empty() ? arch + " has none of them" : reasons);
  };
}

}  // namespace

const std::vector<std::string>& product_families() {
  static const std::vector<std::string> kFamilies{"wgmma", "none"};
  return kFamilies;
}

std::vector<Rule> default_rules(const Target& target, const std::vector<std::string>& families) {
  for (const std::string& family : families) {
    if (std::ranges::count(product_families(), family) != 0) continue;
    fail<InputError>("unknown intrinsic family '{}': use {}", family,
                     join(product_families(), ", "));
  }
  const auto is_allowed = [&](std::string_view family) {
    return families.empty() || std::ranges::count(families, family) != 0;
  };
  std::vector<IntrinsicGroup> groups = intrinsic_groups(target);
  std::erase_if(groups, [&](const IntrinsicGroup& group) { return !is_allowed(group.family); });

  std::vector<Rule> rules{auto_inline, tensor_core_tiling(groups)};
  if (!is_allowed("none")) rules.push_back(forbid_plain_products(target, groups));
  rules.push_back(bind_reduction(/*fuses=*/true));
  rules.emplace_back(auto_bind);
  return rules;
}

void apply_rules(Schedule& schedule, const std::vector<Rule>& rules) {
  for (const Rule& rule : rules) {
    std::vector<NodeId> seen;
    // A rule may add, move and remove blocks, so each is looked for afresh.
    const auto next_block = [&]() -> std::optional<NodeId> {
      const std::vector<BlockSite> blocks = blocks_of(program_of(schedule));
      for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
        const bool is_new = std::ranges::count(seen, (*block)->id) == 0;
        if (is_new && is_unscheduled(program_of(schedule), *block)) return (*block)->id;
      }
      return std::nullopt;
    };
    while (const std::optional<NodeId> block = next_block()) {
      seen.push_back(*block);
      rule(schedule, handle_of(schedule, *block));
    }
  }
}

Schedule reference_schedule(const Workload& workload, const Target& target) {
  Schedule schedule = make_schedule(workload, target);
  apply_rules(schedule, {bind_reduction(/*fuses=*/false), auto_bind});
  return schedule;
}

}  // namespace tilewright
