#include <algorithm>

#include "analysis/dataflow.h"
#include "postprocs/postprocs.h"
#include "schedule/queries.h"

namespace tilewright {

void rewrite_reduction_blocks(Schedule& schedule) {
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    if (!block->init) continue;
    const auto outermost = std::ranges::find_if(
        block.loops, [&](const LoopPtr& loop) { return feeds_reduction(*loop, *block); });
    const BlockRef handle = handle_of(schedule, block->id);
    const std::vector<LoopRef> loops = schedule.get_loops(handle);
    // A tile's own loops have no handles; one that reduces is only ever inside the others.
    const auto depth = static_cast<size_t>(outermost - block.loops.begin());
    if (depth < loops.size()) schedule.decompose_reduction(handle, loops[depth]);
  }
}

}  // namespace tilewright
