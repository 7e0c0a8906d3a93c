#include "ir/intrinsic.h"
#include "postprocs/postprocs.h"
#include "schedule/queries.h"

namespace tilewright {

void rewrite_tensorize(Schedule& schedule) {
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    const TilePtr& tile = block.tile;
    if (!tile || !tile->intrinsic || tile->tensorized) continue;
    schedule.tensorize(schedule.get_tile(handle_of(schedule, block->id)), tile->intrinsic->name);
  }
}

}  // namespace tilewright
