// Makes tilings, and the public rules of tilewright/tiling.h, from groups of intrinsics.

#include <algorithm>
#include <memory>

#include "analysis/contraction.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/gpu/warp/warp_tiling.h"
#include "schedule/queries.h"
#include "support/log.h"

namespace tilewright {
namespace {

/// A conversion counts for more than both transpositions.
int64_t misfit_of(const MmaTraits& group, const Program& program, const Block& product) {
  const std::array<Expr, 2> factors = *factors_of(product);
  // Packed words become A, and are decoded along K.
  const auto is_decoded = [&](size_t factor) {
    return group.has_open_fragments() && reads_packed_words(program, factors.at(factor));
  };
  const bool swaps = is_decoded(1) && !is_decoded(0);
  int64_t misfit = 0;
  for (const size_t axis : {kM, kN}) {
    const size_t factor = swaps ? 1 - axis : axis;
    if (group.operand_type(product, axis) != factors.at(axis).type()) misfit += 3;
    const bool is_k_major = is_decoded(factor) || warp::is_stored_k_major(program, product, factor);
    if (group.is_k_major(axis) != is_k_major) ++misfit;
  }
  return misfit;
}

/// Null if none can compute the product.
const MmaTraits* best_group(const std::vector<MmaTraits>& groups, const Program& program,
                            const Block& product) {
  const MmaTraits* best = nullptr;
  int64_t least = 0;
  for (const MmaTraits& group : groups) {
    if (why_not_computed(group, program, product)) continue;
    const int64_t misfit = misfit_of(group, program, product);
    if (best != nullptr && misfit >= least) continue;
    best = &group;
    least = misfit;
  }
  return best;
}

/// Keeps the rule's steps only if all of them succeed.
Rule all_or_nothing(Rule rule) {
  return [rule = std::move(rule)](Schedule& schedule, BlockRef block) {
    if (!is_unscheduled(program_of(schedule), site_of(schedule, block))) return;
    Schedule attempt = schedule;
    try {
      rule(attempt, block);
    } catch (const ScheduleError& error) {
      log(LogLevel::kDebug, "left block {} untiled: {}", site_of(schedule, block)->name,
          error.what());
      return;
    }
    schedule = std::move(attempt);
  };
}

}  // namespace

Tiling warp::multi_level_tiling(std::string family, std::string name,
                                std::vector<MmaTraits> variants, const TileStructure& structure) {
  const auto groups = std::make_shared<const std::vector<MmaTraits>>(std::move(variants));
  const auto why_not = [groups](const Program& program, const Block& product) {
    if (best_group(*groups, program, product) != nullptr) return why_no_contraction(product);
    // One that takes the types has the more useful reason.
    const auto nearest = std::ranges::find_if(
        *groups, [&](const MmaTraits& group) { return takes_types(group, product); });
    return why_not_computed(nearest != groups->end() ? *nearest : groups->at(0), program, product);
  };
  const auto apply = [groups, structure](Schedule& schedule, BlockRef block) {
    const MmaTraits* group = best_group(*groups, program_of(schedule), *site_of(schedule, block));
    tile_as_kernel(start_tiling(schedule, block, *group, structure));
  };
  return {std::move(family), std::move(name), why_not, apply};
}

Rule intrinsic_tiling(const std::vector<IntrinsicGroup>& groups, const TilingSettings& settings) {
  if (groups.empty()) fail<InputError>("intrinsic_tiling needs at least one group");
  const TileStructure structure(settings);
  std::vector<Tiling> tilings;
  std::vector<IntrinsicPtr> computes;
  for (const IntrinsicGroup& group : groups) {
    if (std::ranges::count(groups, group.name, &IntrinsicGroup::name) > 1) {
      fail<InputError>("two groups are named {}", group.name);
    }
    const MmaTraits checked = traits_of(group, structure);
    tilings.push_back(
        warp::multi_level_tiling(group.compute->family, group.name, {checked}, structure));
    computes.push_back(checked.compute);
  }
  return all_or_nothing([tilings, computes](Schedule& schedule, BlockRef block) {
    std::vector<Tiling> present;
    for (size_t i = 0; i < tilings.size(); ++i) {
      if (computes[i]->runs_on(state_of(schedule).target)) present.push_back(tilings[i]);
    }
    tile_products(std::move(present))(schedule, block);
  });
}

Rule plain_tiling(const TilingSettings& settings) {
  const TileStructure structure(settings);
  return all_or_nothing(tile_products(
      {warp::multi_level_tiling("none", "plain", {plain_traits(structure)}, structure)}));
}

}  // namespace tilewright
