// rfactor: cutting a reduction into partial results, and a block that combines them.

#include <algorithm>

#include "analysis/dataflow.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

BlockSite reduction_over(const Program& program, const Loop& loop) {
  std::vector<BlockSite> blocks = blocks_under(program, loop.id);
  std::erase_if(blocks, [&](const BlockSite& block) { return !feeds_reduction(loop, *block); });
  if (blocks.size() != 1) {
    refuse("loop {} carries {} reductions, not one", loop.var.name(), blocks.size());
  }
  const BlockSite& block = blocks[0];
  if (!block->init) refuse("block {} is part of a decomposed reduction", block->name);
  return block;
}

/// Which iterations of the `reducing` loops add a term. A partial result must start even if it has
/// none, so these loops lose their guards.
Guard take_term_condition(Program& program, const BlockSite& block,
                          const std::vector<LoopPtr>& reducing) {
  const auto is_reducing = is_index_of(reducing);
  Guard adds;
  const Guard runs = run_condition(block);
  for (const Index& condition : runs.conditions()) {
    if (condition.mentions(is_reducing)) adds.require(condition);
  }
  for (const LoopPtr& loop : reducing) {
    if (loop->guard.empty()) continue;
    if (blocks_under(program, loop->id).size() != 1) {
      refuse("loop {} skips some of its iterations, and holds other blocks", loop->var.name());
    }
    adds.require_all(loop->guard);
    Loop unguarded = *locate<Loop>(program, loop->id);
    unguarded.guard = {};
    update(program, std::move(unguarded));
  }
  return adds;
}

/// The block with one iterator for each of its reducing loops, in place of its reducing iterators.
Block with_loops_as_iterators(Program& program, const BlockSite& site) {
  std::vector<LoopPtr> reducing = site.loops;
  std::erase_if(reducing, [&](const LoopPtr& loop) { return !feeds_reduction(*loop, *site); });
  Block block = *site;
  std::erase_if(block.iterators, [](const Iterator& iterator) { return iterator.reduces; });
  Substitution from_loops;
  for (const LoopPtr& loop : reducing) {
    const Var var = Var::below(loop->var.name(), loop->extent);
    block.iterators.push_back({var, loop->extent, /*reduces=*/true, loop->var});
    from_loops.set(loop->var, var);
  }
  Substitution from_iterators;
  for (const Iterator& iterator : site->iterators) {
    if (iterator.reduces) from_iterators.set(iterator.var, from_loops(iterator.binding));
  }
  const Guard adds = take_term_condition(program, site, reducing).substituted(from_loops);
  if (adds.mentions(is_index_of(site.loops))) {
    refuse("the terms of block {} depend on a loop that does not reduce", site->name);
  }
  block.init = identity_of(*block.combine, block.value.type());
  block.value =
      Expr::where(adds, substitute(block.value, from_iterators), Expr::constant(*block.init));
  return block;
}

/// The innermost loop that the block shares with a reader of its result, if there is one.
LoopPtr loop_shared_with_reader(const Program& program, const BlockSite& block) {
  ptrdiff_t depth = 0;
  for (const BlockSite& reader : readers_of(program, block->target.buffer)) {
    const auto parting = std::ranges::mismatch(block.loops, reader.loops).in1;
    depth = std::max(depth, parting - block.loops.begin());
  }
  return depth == 0 ? nullptr : block.loops[depth - 1];
}

/// rfactor at k0:
///   for i, k0, k1                               for i, k0, k1
///     S[i] += X[i, 4 * k0 + k1]  from 0.0  =>     S_partial[k0, i] += X[i, 4 * k0 + k1]  from 0.0
///                                               for i, k0
///                                                 S[i] += S_partial[k0, i]  from 0.0
NodeId factor_reduction(Program& program, const LoopSite& loop) {
  const BlockSite site = reduction_over(program, *loop);
  const LoopPtr home = loop_shared_with_reader(program, site);

  Block partial = with_loops_as_iterators(program, site);
  Iterator& part = *std::ranges::find_if(partial.iterators, [&](const Iterator& iterator) {
    return iterator.reduces && iterator.binding == loop->var;
  });
  part.reduces = false;
  std::vector<Iterator> axes = result_axes(*site);
  axes.insert(axes.begin(), part);
  const Buffer result = program.buffer(site->target.buffer);
  const Cache cache =
      add_cache(program, result.name + "_partial", result.type, Scope::kGlobal, axes);

  Block total = divert_result(program, partial, cache);
  total.iterators.front().reduces = true;
  std::ranges::rotate(total.iterators, total.iterators.begin() + 1);
  total.combine = site->combine;
  total.init = site->init;
  update(program, std::move(partial));
  if (!home) return insert_nest(program, site.nest + 1, std::move(total));

  const Region finished = finished_region(site, *home);
  Spans spans(finished.begin(), finished.end());
  spans.emplace_back();
  insert_in_loop(program, *locate<Loop>(program, home->id), child_holding(*home, site) + 1, total,
                 spans);
  return total.id;
}

}  // namespace

constinit const Primitive kRfactor = declare<factor_reduction>("rfactor", {"loop"});

BlockRef Schedule::rfactor(LoopRef loop) { return record(*state_, kRfactor, loop); }

}  // namespace tilewright
