#include "analysis/loop_modes.h"
#include "analysis/region.h"
#include "lower/passes.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

Node outline_block(const Program& program, const BlockSite& block) {
  Expr value = block->value;
  if (block->combine) {
    Expr so_far = program.load(block->target);
    if (block->init) {
      Guard is_first;
      for (const Iterator& iterator : block->iterators) {
        if (iterator.reduces) is_first.require_less(iterator.var, 1);
      }
      so_far = Expr::where(is_first, Expr::constant(*block->init), so_far);
    }
    value = Expr::apply(*block->combine, {so_far, value});
  }
  const Substitution bindings = bindings_of(*block);
  return {Assign{run_condition(block),
                 {block->target.buffer, bindings(block->target.indices)},
                 substitute(value, bindings)}};
}

Nodes outline_tile(const Draft& draft, const Tile& tile) {
  const Intrinsic& intrinsic = *tile.intrinsic;
  if (!intrinsic.runs_on(draft.target)) {
    refuse("{} has no {}", draft.target.arch_name(), to_string(intrinsic.name));
  }
  const BlockSite block = blocks_under(draft.program, id_of(tile.body[0])).at(0);
  TileMatch found = match_tile(draft.program, block, intrinsic);
  return when(found.guard, {{Issue{tile.intrinsic, std::move(found.operands)}}});
}

Nodes outline_body(const Draft& draft, const Body& body);

Node outline_loop(const Draft& draft, const Loop& loop) {
  Nodes body;
  for (const Allocation& allocation : draft.resources.allocations) {
    if (allocation.loops.back()->id == loop.id) body.push_back({Declare{allocation.buffer}});
  }
  append(body, outline_body(draft, loop.body));
  return {For{loop.var, loop.extent, loop.mode}, when(loop.guard, std::move(body))};
}

Nodes outline_body(const Draft& draft, const Body& body) {
  Nodes nodes;
  for (const Stmt& stmt : body) {
    match(
        stmt, [&](const LoopPtr& loop) { nodes.push_back(outline_loop(draft, *loop)); },
        [&](const BlockPtr& block) {
          nodes.push_back(outline_block(draft.program, locate<Block>(draft.program, block->id)));
        },
        [&](const TilePtr& tile) {
          append(nodes,
                 tile->tensorized ? outline_tile(draft, *tile) : outline_body(draft, tile->body));
        });
  }
  return nodes;
}

}  // namespace

void outline(Draft& draft) { draft.body = outline_body(draft, {draft.program.body[draft.nest]}); }

}  // namespace tilewright::lowering
