// promote_accumulators takes each serial loop around one tile that accumulates in scratch memory.
// The loop gets registers for partial results, which join those in scratch when it ends. It refuses
// nothing: a tile that the registers cannot hold stays as it is.
//
//                                               for lane: partial[lane] = 0.0
//   for j < 96                                  for j < 96
//     for lane < 8  vectorized            =>      for lane: partial[lane] += E[8 * j + lane]
//       Sum[lane] += E[8 * j + lane]            for lane: Sum[lane] += partial[lane]

#include <algorithm>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// The value within the loops, outermost first.
Node in_loops(const std::vector<For>& loops, Assign assign) {
  Node nest{std::move(assign)};
  for (size_t i = loops.size(); i-- > 0;) nest = {loops[i], {std::move(nest)}};
  return nest;
}

Nodes promoted(Context& context, Node loop) {
  const Var step = loop.as<For>()->var;
  std::vector<For> tile;
  Node* core = &loop;
  while (core->body.size() == 1 && core->as<For>() != nullptr) {
    if (core != &loop) tile.push_back(*core->as<For>());
    core = core->body.data();
  }
  Assign* assign = core->as<Assign>();
  if (assign == nullptr || !assign->combine || tile.empty() || !is_spatial(tile.back(), *assign) ||
      !std::holds_alternative<Vectorized>(tile.back().mode) ||
      is_spatial(*loop.as<For>(), *assign) ||
      context.buffer(assign->target.buffer).scope != Scope::kShared) {
    return {std::move(loop)};
  }
  Index place;
  int64_t count = 1;
  for (const For& each : tile) {
    if (!each.extent.as_constant() || !is_spatial(each, *assign)) return {std::move(loop)};
    place = (place * each.var.range().count()) + each.var;
    count *= each.var.range().count();
  }
  const auto* update = assign->value.as<Apply>();
  if (update == nullptr || update->op != *assign->combine ||
      count > context.target.vector_registers * tile.back().var.range().count()) {
    return {std::move(loop)};
  }

  Nodes nodes;
  const DType type = assign->value.type();
  Access partial =
      context.add_registers("partial", type, {Var::below("each", count), count}, nodes);
  partial.indices = {place};
  const Expr so_far = Expr::load(type, partial);
  Assign total{
      {}, assign->target, Expr::apply(update->op, {update->operands[0], so_far}), assign->combine};
  for (const Index& condition : assign->guard.conditions()) {
    if (!condition.mentions(step)) total.guard.require(condition);
  }
  nodes.push_back(in_loops(tile, {{}, partial, Expr::constant(identity_of(update->op, type))}));
  assign->target = partial;
  assign->value = Expr::apply(update->op, {so_far, update->operands[1]});
  nodes.push_back(std::move(loop));
  nodes.push_back(in_loops(tile, std::move(total)));
  return nodes;
}

}  // namespace

void promote_accumulators(Context& context) {
  replace_nodes(context.body, has_mode<Serial>,
                [&](Node loop) { return promoted(context, std::move(loop)); });
}

}  // namespace tilewright::lowering
