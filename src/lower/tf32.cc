// wgmma reads its f32 factors straight from shared memory, and ignores their last 13 bits. To keep
// that from biasing the sums, the factors are rounded to nearest where they are written: by the
// tensor map of a TMA load, which costs nothing, or by the thread that stores them.
//
// This pass lists those buffers. It refuses one whose exact values some block needs.

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

bool truncates_factors(const BlockSite& block) {
  if (!block.tile || !block.tile->tensorized) return false;
  return block.tile->intrinsic->needs.tf32 && !block.tile->intrinsic->rounds_to_tf32;
}

}  // namespace

void find_tf32_buffers(Draft& draft) {
  const std::vector<BlockSite> blocks = blocks_in_nest(draft.program, draft.nest);
  for (const BlockSite& block : blocks) {
    if (!truncates_factors(block)) continue;
    for (const Access& load : loads_of(*block)) draft.tf32_buffers.insert(load.buffer);
  }
  for (const BufferId id : draft.tf32_buffers) {
    for (const BlockSite& block : blocks) {
      const bool accumulates = block->combine && block->target.buffer == id;
      if (accumulates || (reads(*block, id) && !truncates_factors(block))) {
        refuse("{} is rounded to TF32 for its MMAs, so block {} needs a copy of its own",
               draft.buffer(id).name, block->name);
      }
    }
  }
}

}  // namespace tilewright::lowering
