#include "rules/contraction/siblings.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "rules/common/loops.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

/// The siblings divide a thread's registers, so more would leave each too narrow a tile.
constexpr size_t kMostSiblings = 4;

/// Whether the same steps tile both, and one consumer then meets their results element by element.
bool tile_alike(const Program& program, const Block& product, const Block& other) {
  const std::optional<Substitution> renamed = same_domain(other, product);
  const std::optional<BlockSite> consumer = sole_consumer(program, product);
  if (!renamed || !consumer || !sole_consumer(program, other)) return false;
  return (*renamed)(other.target.indices) == product.target.indices &&
         elementwise_read(program, **consumer, other.target.buffer) ==
             elementwise_read(program, **consumer, product.target.buffer) &&
         classify(other, *factors_of(other)) == classify(product, *factors_of(product)) &&
         best_k(other) == best_k(product);
}

}  // namespace

std::vector<BlockRef> choose_siblings(Schedule& schedule, BlockRef product,
                                      const std::function<bool(const Block&)>& accepts) {
  const Program& program = program_of(schedule);
  const BlockSite own = site_of(schedule, product);
  std::vector<NodeId> siblings;
  size_t others = 0;
  for (const BlockSite& block : blocks_of(program)) {
    const bool joins = block->id != own->id && others + 1 < kMostSiblings && factors_of(*block) &&
                       is_unscheduled(program, block) && accepts(*block) &&
                       tile_alike(program, *own, *block);
    if (joins) ++others;
    if (joins || block->id == own->id) siblings.push_back(block->id);
  }
  if (others == 0 || schedule.sample_branch("siblings", {"merged", "apart"}) == 1) return {product};
  return map_to_vector(siblings, [&](NodeId id) { return handle_of(schedule, id); });
}

std::vector<std::vector<BlockRef>> by_factor(const Schedule& schedule,
                                             const std::vector<BlockRef>& products, int64_t which) {
  std::vector<std::vector<BlockRef>> groups;
  for (const BlockRef product : products) {
    const auto group = std::ranges::find_if(groups, [&](const std::vector<BlockRef>& readers) {
      return share_factor(*site_of(schedule, readers[0]), *site_of(schedule, product), which);
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(product);
  }
  return groups;
}

void merge_through(const MatmulForm& form, LoopRef last) {
  if (form.products.size() == 1) return;
  const auto depth = [&](LoopRef loop) { return std::ssize(loop_site(form.schedule, loop).loops); };
  std::vector<std::vector<LoopRef>> nests;
  for (const BlockRef product : form.products) {
    const std::vector<LoopRef> loops = form.schedule.get_loops(product);
    nests.emplace_back(loops.begin() + depth(form.tile_loops[0]), loops.begin() + depth(last) + 1);
  }
  merge_nests(form.schedule, nests);
}

}  // namespace tilewright
