#include "postprocs/postprocs.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "analysis/resources.h"
#include "ir/intrinsic.h"
#include "lower/lower.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A vectorized loop is unrolled, which a long one over memory is not worth.
constexpr int64_t kLongestMemoryVector = 16;

/// Its threads start from the identity, and lowering combines them.
bool reduces_across_threads(const BlockSite& block) {
  return std::ranges::any_of(block.loops, [&](const LoopPtr& loop) {
    return unit_of(*loop) == Unit::kThread && feeds_reduction(*loop, *block);
  });
}

/// The init has copies of the tile's spatial loops as its last.
void give_intrinsic(Schedule& schedule, BlockRef init, const Intrinsic& intrinsic) {
  const std::vector<LoopRef> loops = schedule.get_loops(init);
  const auto rank = std::ssize(blocks_of(intrinsic.meaning).at(0)->iterators);
  if (rank == 0 || rank > std::ssize(loops)) {
    refuse("{} cannot initialise block {}", to_string(intrinsic.name),
           site_of(schedule, init)->name);
  }
  schedule.annotate(schedule.blockize(loops.end()[-rank]), intrinsic.name);
}

void vectorize_init(Schedule& schedule, BlockRef init) {
  const BlockSite block = site_of(schedule, init);
  if (block.loops.empty()) return;
  const Loop& last = *block.loops.back();
  const std::optional<int64_t> extent = last.extent.as_constant();
  const bool in_registers =
      program_of(schedule).buffer(block->target.buffer).scope == Scope::kRegister;
  if (last.body.size() == 1 && std::holds_alternative<Serial>(last.mode) && extent > 1 &&
      (in_registers || extent <= kLongestMemoryVector)) {
    schedule.vectorize(schedule.get_loops(init).back());
  }
}

}  // namespace

void rewrite_reduction_blocks(Schedule& schedule) {
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    if (!block->init || (reduces_across_threads(block) && !may_skip_init(block))) continue;
    const auto outermost = std::ranges::find_if(
        block.loops, [&](const LoopPtr& loop) { return feeds_reduction(*loop, *block); });
    const BlockRef handle = handle_of(schedule, block->id);
    const std::vector<LoopRef> loops = schedule.get_loops(handle);
    // A tile's own loops have no handles; one that reduces is only ever inside the others.
    const auto depth = static_cast<size_t>(outermost - block.loops.begin());
    if (depth >= loops.size()) continue;
    const BlockRef init = schedule.decompose_reduction(handle, loops[depth]);
    if (block.tile && block.tile->init) {
      give_intrinsic(schedule, init, *block.tile->init);
    } else {
      vectorize_init(schedule, init);
    }
  }
}

void rewrite_tensorize(Schedule& schedule) {
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    const TilePtr& tile = block.tile;
    if (!tile || !tile->intrinsic || tile->tensorized) continue;
    schedule.tensorize(schedule.get_tile(handle_of(schedule, block->id)), tile->intrinsic->name);
  }
}

// Lowering is the one judge of what a target can run, so nothing is restated here.
void verify_target(Schedule& schedule) {
  lower(state_of(schedule).program, state_of(schedule).target);
}

std::vector<Postproc> default_postprocs() {
  return {rewrite_reduction_blocks, rewrite_tensorize, verify_target};
}

}  // namespace tilewright
