// decompose_reduction.

#include "analysis/dataflow.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// Copies of those of `loops` that the block's spatial iterators run over. `renamed` takes each
/// original to its copy, and the other loops to their first iteration, where the reduction starts.
std::vector<Loop> copy_spatial_loops(const Block& block, const std::vector<LoopPtr>& loops,
                                     Substitution& renamed) {
  std::vector<Loop> copies;
  for (const LoopPtr& loop : loops) {
    const bool is_spatial = feeds_result(*loop, block);
    const Index extent = is_spatial ? loop->extent : 1;
    Loop copy{fresh_node_id(), Var::below(loop->var.name(), extent), extent};
    renamed.set(loop->var, is_spatial ? Index(copy.var) : 0);
    copy.guard = loop->guard.substituted(renamed);
    // These two modes name other statements, which are not copied.
    const bool keeps_mode = !std::holds_alternative<Pipelined>(loop->mode) &&
                            !std::holds_alternative<Multicast>(loop->mode);
    if (is_spatial && keeps_mode) copy.mode = loop->mode;
    if (is_spatial || !copy.guard.empty()) copies.push_back(std::move(copy));
  }
  return copies;
}

/// decompose_reduction at k:
///   for i < 4                             for i < 4
///                                           S[i] = 0.0
///     for k < 8                     =>      for k < 8
///       S[i] += X[i, k]  from 0.0             S[i] += X[i, k]
NodeId split_off_init(Program& program, const BlockSite& block, const LoopSite& loop) {
  if (!block->init) refuse("block {} has no initial value", block->name);
  if (!block.is_under(loop->id)) {
    refuse("block {} is not inside loop {}", block->name, loop->var.name());
  }
  for (const LoopPtr& outer : loop.loops) {
    if (feeds_reduction(*outer, *block)) {
      refuse("loop {} reduces, and stands outside loop {}", outer->var.name(), loop->var.name());
    }
  }
  for (const BlockSite& reader : readers_of(program, block->target.buffer)) {
    if (reader.is_under(loop->id)) {
      refuse("block {} reads the result inside loop {}", reader->name, loop->var.name());
    }
  }

  return move_init_before(program, block, loop);
}

}  // namespace

NodeId move_init_before(Program& program, const BlockSite& block, const LoopSite& loop) {
  Substitution renamed;
  std::vector<Loop> loops = copy_spatial_loops(
      *block, {block.loops.begin() + std::ssize(loop.loops), block.loops.end()}, renamed);
  Block init{fresh_node_id(), block->name + "_init"};
  Substitution to_init;
  for (const Iterator& iterator : block->iterators) {
    if (iterator.reduces) continue;
    const Var twin(iterator.var.name(), iterator.var.range());
    init.iterators.push_back({twin, iterator.extent, false, renamed(iterator.binding)});
    to_init.set(iterator.var, twin);
  }
  init.guard = block->guard.substituted(to_init);
  init.target = {block->target.buffer, to_init(block->target.indices)};
  init.value = Expr::constant(*block->init);

  Body both = wrap(std::move(loops), {make_stmt(init)});
  both.emplace_back(loop.node);
  replace(program, loop->id, both);
  Block rest = *block;
  rest.init.reset();
  update(program, std::move(rest));
  return init.id;
}

constinit const Primitive kDecomposeReduction =
    declare<split_off_init>("decompose_reduction", {"block", "loop"});

BlockRef Schedule::decompose_reduction(BlockRef block, LoopRef loop) {
  return record(*state_, kDecomposeReduction, block, loop);
}

}  // namespace tilewright
