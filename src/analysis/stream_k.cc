#include "analysis/stream_k.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"

namespace tilewright {
namespace {

bool is_distributed(const LoopPtr& loop) { return std::holds_alternative<Distributed>(loop->mode); }

/// A worker runs the loop once for each tile, with all its threads or one warpgroup for each.
void check_runs_once(const LoopSite& loop) {
  if (std::ranges::none_of(loop.loops, is_distributed)) {
    refuse("loop {} is inside no distributed loop", loop->var.name());
  }
  for (const LoopPtr& outer : loop.loops) {
    const bool is_team = unit_of(*outer) == Unit::kWarpgroup && outer == loop.loops.back() &&
                         outer != loop.loops.front() && loop.loops.end()[-2]->body.size() == 1;
    if (!(spans_ctas(*outer) || is_team) || !outer->guard.empty()) {
      refuse("loop {} must run once for each tile, but it is inside loop {}", loop->var.name(),
             outer->var.name());
    }
  }
}

}  // namespace

std::vector<BlockSite> streamed_sums(const Program& program, const LoopSite& loop) {
  check_runs_once(loop);
  const bool is_sequential =
      std::holds_alternative<Serial>(loop->mode) || std::holds_alternative<Pipelined>(loop->mode);
  if (!is_sequential || loop->extent.range().max < 2) {
    refuse("loop {} must be serial or pipelined, with two iterations or more", loop->var.name());
  }
  std::vector<BlockSite> sums;
  bool is_reached = false;
  for (const BlockSite& block : blocks_in_nest(program, loop.nest)) {
    const BufferId id = block->target.buffer;
    const Buffer& buffer = program.buffer(id);
    is_reached = is_reached || block.is_under(loop->id);
    if (!is_reached && buffer.scope == Scope::kGlobal) {
      refuse("each piece of loop {} would run block {}, which writes global memory",
             loop->var.name(), block->name);
    }
    if (!block.is_under(loop->id)) continue;
    const bool is_private =
        std::ranges::count(common_loops(users_of(program, id), id), loop.node) != 0;
    if (is_private && buffer.scope != Scope::kGlobal) continue;
    if (!feeds_reduction(*loop, *block) || feeds_result(*loop, *block) ||
        buffer.scope != Scope::kRegister) {
      refuse("what block {} writes outlasts a step of loop {}, but is no reduction in registers",
             block->name, loop->var.name());
    }
    sums.push_back(block);
  }
  if (sums.empty()) refuse("loop {} carries no reduction", loop->var.name());
  return sums;
}

StreamPlan plan_stream(const Distributed& distribution, const kir::Expr& tiles,
                       const kir::Expr& steps) {
  const int64_t workers = distribution.workers;
  const int64_t least = distribution.stream->least;
  const kir::Expr pooled =
      kir::min(tiles, tiles % workers + checked_mul(distribution.stream->waves - 1, workers));
  const kir::Expr even = (pooled * steps + (workers - 1)) / workers;
  const kir::Expr run = even + least - kir::min(even, least);
  const kir::Expr in_whole_tiles = (pooled + (workers - 1)) / workers * steps;
  const kir::Expr saved = in_whole_tiles - kir::min(in_whole_tiles, run);
  return {pooled * kir::min(saved / least, 1), run};
}

kir::Expr stream_workers(const Distributed& distribution, const kir::Expr& tiles,
                         const kir::Expr& steps) {
  const StreamPlan plan = plan_stream(distribution, tiles, steps);
  const kir::Expr runs = (plan.pooled * steps + plan.run - 1) / plan.run;
  return kir::min(tiles - plan.pooled + runs, distribution.workers);
}

}  // namespace tilewright
