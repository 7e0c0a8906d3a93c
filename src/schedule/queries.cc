#include "schedule/queries.h"

#include <algorithm>

#include "analysis/dataflow.h"

namespace tilewright {

BlockSite site_of(const Schedule& schedule, BlockRef block) {
  return locate<Block>(program_of(schedule), state_of(schedule).node(block));
}

int64_t extent_of(const Schedule& schedule, LoopRef loop) {
  return locate<Loop>(program_of(schedule), state_of(schedule).node(loop))->extent.range().max;
}

BlockRef handle_of(Schedule& schedule, NodeId block) {
  const std::vector<NodeId>& results = state_of(schedule).results;
  const auto earlier = std::ranges::find(results, block);
  if (earlier != results.end()) return static_cast<BlockRef>(earlier - results.begin());
  const std::vector<BlockSite> blocks = blocks_of(program_of(schedule));
  const auto found =
      std::ranges::find(blocks, block, [](const BlockSite& site) { return site->id; });
  return schedule.get_block(found - blocks.begin());
}

bool is_unscheduled(const Program& program, const BlockSite& block) {
  const auto is_its_loop = [](const LoopPtr& loop, const Iterator& iterator) {
    return std::holds_alternative<Serial>(loop->mode) && iterator.binding == loop->var;
  };
  return is_unattached(program, block) && !block.tile &&
         std::ranges::equal(block.loops, block->iterators, is_its_loop);
}

std::vector<LoopRef> own_loops(Schedule& schedule, BlockRef block) {
  const std::vector<LoopRef> loops = schedule.get_loops(block);
  return {loops.end() - std::ssize(site_of(schedule, block)->iterators), loops.end()};
}

}  // namespace tilewright
