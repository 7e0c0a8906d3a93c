#include "analysis/loop_modes.h"

#include <algorithm>

#include "analysis/balancing.h"
#include "analysis/cluster_reduction.h"
#include "analysis/dataflow.h"
#include "support/overloaded.h"

namespace tilewright {
namespace {

/// Only a reduction makes a loop's iterations depend on one another. In its own spatial loops, a
/// block writes each element once. Under another block's loops it may write an element again, but
/// its buffer is then private to the iteration.
void check_independent(const Program& program, const LoopSite& loop) {
  for (const BlockSite& block : blocks_under(program, loop->id)) {
    if (loop->extent != 1 && feeds_reduction(*loop, *block)) {
      refuse("loop {} carries the reduction of block {}", loop->var.name(), block->name);
    }
  }
}

bool holds_one_block(const Loop& loop) {
  return loop.body.size() == 1 && std::holds_alternative<BlockPtr>(loop.body[0]);
}

void check_fixed(const LoopSite& loop) {
  if (!loop->extent.as_constant()) {
    refuse("loop {} has the dynamic extent {}", loop->var.name(), to_string(loop->extent));
  }
}

void check_bound(const Program& program, const LoopSite& loop, Unit unit) {
  // Threads, and a cluster's CTAs, can combine their terms of a reduction, if that is all that they
  // do in the loop.
  const bool combines = (unit == Unit::kThread && holds_one_block(*loop)) ||
                        (!loop.loops.empty() && reduction_across_ctas(program, *loop));
  if (!combines) check_independent(program, loop);
  if (unit != Unit::kGrid) check_fixed(loop);
  for (const LoopPtr& outer : loop.loops) {
    const std::optional<Unit> around = unit_within_cta(*outer);
    if (!around) continue;
    if (*around >= unit) {
      refuse("a {} loop cannot stand inside the {} loop {}", to_string(unit), to_string(*around),
             outer->var.name());
    }
    if (*loop->extent.as_constant() * threads_in(unit) > threads_in(*around)) {
      refuse("loop {} has {} iterations, but a {} has only {} of a {}", loop->var.name(),
             to_string(loop->extent), to_string(*around), threads_in(*around) / threads_in(unit),
             to_string(unit));
    }
  }
}

void check_parallel(const Program& program, const LoopSite& loop) {
  check_independent(program, loop);
  for (const LoopPtr& outer : loop.loops) {
    if (std::holds_alternative<Parallel>(outer->mode)) {
      refuse("loop {} is inside the parallel loop {}", loop->var.name(), outer->var.name());
    }
  }
}

void check_distributed(const Program& program, const LoopSite& loop,
                       const Distributed& distribution) {
  check_independent(program, loop);
  if (distribution.granule != 0) balance_of(program, loop);
  if (!distribution.is_paired) return;
  const auto* inner = loop->body.size() == 1 ? std::get_if<LoopPtr>(loop->body.data()) : nullptr;
  if (inner != nullptr && std::holds_alternative<Distributed>((*inner)->mode)) {
    refuse("loop {} is not the last of its distributed loops", loop->var.name());
  }
  const auto is_reshaped = [](const LoopPtr& outer) {
    const auto* other = std::get_if<Distributed>(&outer->mode);
    return other != nullptr && other->granule != 0;
  };
  if (distribution.band != 1 || distribution.stream || distribution.granule != 0 ||
      std::ranges::any_of(loop.loops, is_reshaped)) {
    refuse("paired tiles have a band of 1, and are neither balanced nor streamed");
  }
}

/// Only accesses are widened, and the terms of a reduction stay in order.
void check_vectorized(const LoopSite& loop) {
  check_fixed(loop);
  if (!holds_one_block(*loop)) {
    refuse("loop {} holds more than one block, or another loop", loop->var.name());
  }
}

void check_multicast(const Program& program, const LoopSite& loop, const Multicast& multicast) {
  const LoopSite rank = locate<Loop>(program, multicast.rank);
  if (!loop.is_under(rank->id) || unit_of(*rank) != Unit::kCluster) {
    refuse("loop {} is no cluster loop around {}", rank->var.name(), loop->var.name());
  }
  if (rank->extent != loop->extent) {
    refuse("loop {} has {} iterations for {} CTAs", loop->var.name(), to_string(loop->extent),
           to_string(rank->extent));
  }
  for (const LoopPtr& outer : loop.loops) {
    if (outer->guard.mentions([&](const Var& var) { return var == rank->var; })) {
      refuse("the CTAs along {} skip different iterations of loop {}", rank->var.name(),
             outer->var.name());
    }
  }
  check_independent(program, loop);
  for (const BlockSite& block : blocks_under(program, loop->id)) {
    if (program.buffer(block->target.buffer).scope != Scope::kShared) {
      refuse("block {} does not write shared memory", block->name);
    }
    for (const Iterator& iterator : block->iterators) {
      if (iterator.binding.mentions(rank->var)) {
        refuse("block {} differs along the cluster loop {}", block->name, rank->var.name());
      }
    }
  }
}

void check_fill(const Program& program, const LoopSite& loop, const BlockSite& fill) {
  if (!fill.is_under(loop->id)) {
    refuse("block {} is not inside loop {}", fill->name, loop->var.name());
  }
  const BufferId filled = fill->target.buffer;
  if (program.buffer(filled).scope != Scope::kShared || fill->combine) {
    refuse("block {} is no copy into shared memory", fill->name);
  }
  const std::vector<LoopPtr> common = common_loops(users_of(program, filled), filled);
  if (common.empty() || common.back()->id != loop->id) {
    refuse("{} is not handed from its fill to its readers in the body of loop {}",
           program.buffer(filled).name, loop->var.name());
  }
  for (const BlockSite& block : blocks_in_nest(program, fill.nest)) {
    if (reads(*fill, block->target.buffer)) {
      refuse("block {} cannot run ahead of {}, whose result it reads", fill->name, block->name);
    }
  }
}

bool is_sequential(const Loop& loop) {
  return std::holds_alternative<Serial>(loop.mode) || std::holds_alternative<Overlapped>(loop.mode);
}

void check_pipelined(const Program& program, const LoopSite& loop, const Pipelined& pipeline) {
  if (pipeline.fills.empty()) refuse("a pipeline needs a fill");
  if (pipeline.lag < 0 || pipeline.depth <= pipeline.lag) {
    refuse("a pipeline of {} stages cannot lag by {}", pipeline.depth, pipeline.lag);
  }
  if (pipeline.producer && pipeline.producer != Unit::kWarp &&
      pipeline.producer != Unit::kWarpgroup) {
    refuse("a producer is a warp or a warpgroup, not a {}", to_string(*pipeline.producer));
  }
  if (pipeline.producer && !loop->guard.empty()) {
    refuse("loop {} skips some of its iterations, so it can have no producer", loop->var.name());
  }
  const bool has_teams = std::ranges::any_of(
      loop.loops, [](const LoopPtr& outer) { return unit_within_cta(*outer).has_value(); });
  for (const LoopPtr& outer : loop.loops) {
    // All threads skip the same iterations of a trimmed loop.
    const bool is_uniform =
        outer->guard.empty() || picks_tiles(*outer) || (!has_teams && is_sequential(*outer));
    // Ping-pong: warpgroups can take turns at a pipeline that a producer fills for them.
    const bool is_ping_pong = pipeline.producer && unit_of(*outer) == Unit::kWarpgroup;
    if ((unit_within_cta(*outer) && !is_ping_pong) || !is_uniform) {
      refuse("all threads share one pipeline, but loop {} around it parts them", outer->var.name());
    }
  }
  for (const NodeId fill : pipeline.fills) check_fill(program, loop, locate<Block>(program, fill));
}

}  // namespace

std::optional<Unit> unit_of(const Loop& loop) {
  const auto* bound = std::get_if<Bound>(&loop.mode);
  if (bound == nullptr) return std::nullopt;
  return bound->unit;
}

std::optional<Unit> unit_within_cta(const Loop& loop) {
  const std::optional<Unit> unit = unit_of(loop);
  return unit && is_within_cta(*unit) ? unit : std::nullopt;
}

bool spans_ctas(const Loop& loop) {
  return std::holds_alternative<Distributed>(loop.mode) ||
         (unit_of(loop) && !unit_within_cta(loop));
}

bool picks_tiles(const Loop& loop) {
  return std::holds_alternative<Parallel>(loop.mode) ||
         (spans_ctas(loop) && unit_of(loop) != Unit::kCluster);
}

void check_loop_mode(const Program& program, const LoopSite& loop) {
  match(
      loop->mode, [](const Serial&) {}, [&](const Unrolled&) { check_fixed(loop); },
      [&](const Vectorized&) { check_vectorized(loop); },
      [&](const Parallel&) { check_parallel(program, loop); },
      [&](const Bound& bound) { check_bound(program, loop, bound.unit); },
      [&](const Distributed& distribution) { check_distributed(program, loop, distribution); },
      [&](const Multicast& multicast) { check_multicast(program, loop, multicast); },
      [&](const Pipelined& pipeline) { check_pipelined(program, loop, pipeline); },
      [](const Overlapped&) {});
}

}  // namespace tilewright
