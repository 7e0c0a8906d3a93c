// Under a dependent launch, a kernel starts before it may read its inputs. It may still ask L2 for
// them, because L2 sees every later write. So prefetch_first_steps has the producer prefetch the
// TMA loads of the first iterations of its pipelines, once, and only then wait for the previous
// kernel. The consumers wait at their start. No table may be read before the wait, so a load that
// has a lookup is not prefetched, and a loop that one trims is refused.
//
// If that kernel has ended already, prefetches only hold up the loads behind them. No instruction
// asks for that without waiting, so a consumer raises a flag once its own wait is over.
//
//                                   if awaited < 1
//                                     if the flag is down
//                                       for k0 in 0..2
//                                         prefetch for tma_load(..., A[..., 64 * k0 + k])
//                                     await previous kernel;
//                                     awaited = 1;
//   for k0 < 4  pipeline(...)  =>   for k0 < 4  pipeline(...)

#include <algorithm>

#include "analysis/lookups.h"
#include "lower/held_lookups.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// The TMA loads among the nodes, in the first iterations of each loop that steps through stages,
/// as L2 prefetches of this CTA's own shares.
Nodes first_prefetches(Context& context, Nodes nodes, int64_t steps) {
  rewrite_nodes(nodes, [&](Node node) -> Nodes {
    if (has_own_lookup(node)) return {};
    if (issues(node, Completion::kMbarrier)) {
      const Issue& copy = *node.as<Issue>();
      return {{Issue{.intrinsic = copy.intrinsic, .operands = copy.operands, .prefetches = true}}};
    }
    if (node.body.empty()) return {};
    if (any_node(node, has_mode<Pipelined>) && node.as<For>() != nullptr) {
      For& loop = *node.as<For>();
      const kir::Expr end = loop.end ? loop.end : context.symbols.value(loop.extent);
      if (!loop.begin) loop.begin = 0;
      loop.end = kir::min(end, loop.begin + steps);
    }
    return {std::move(node)};
  });
  return nodes;
}

/// The innermost body that holds all the pipelines.
Nodes& body_with_pipelines(Nodes& nodes) {
  const auto holds = [](const Node& node) { return any_node(node, has_mode<Pipelined>); };
  const auto first = std::ranges::find_if(nodes, holds);
  const bool is_alone = std::ranges::count_if(nodes, holds) == 1 && !has_mode<Pipelined>(*first);
  return is_alone ? body_with_pipelines(first->body) : nodes;
}

}  // namespace

void prefetch_first_steps(Context& context) {
  const int64_t steps = context.resources.prefetched_steps();
  if (steps == 0) return;
  for (const LoopPtr& pipeline : context.resources.pipelines) {
    for (const LoopPtr& loop : locate<Loop>(context.program, pipeline->id).loops) {
      if (!has_lookup(loop->guard)) continue;
      refuse("data trim loop {}, so nothing in it can be prefetched", loop->var.name());
    }
  }
  const Node await = final_node(kir::AwaitPreviousKernel{});
  Nodes& consumers = context.roles.front().body;
  const kir::Address may_load{context.add_shared("may_load", i32, byte_size(i32)), 0};
  context.setup.insert(context.setup.begin(), {kir::Store{may_load, 0}});
  context.setup_stores = true;
  const Role& role = context.roles.front();
  const Node raise = final_node(kir::Atomic{kir::Atomic::Kind::kAdd, may_load, 1});
  consumers.insert(consumers.begin(), {await, when(role.leads(role.threads), {raise}).front()});

  const Var awaited = Var::below("awaited", 2);
  const kir::Variable flag = context.symbols.variable(awaited);
  context.entry.push_back({kir::Let{flag, 0}});
  Nodes& body = body_with_pipelines(context.roles.back().body);
  const Var is_late = Var::below("is_late", 2);
  Nodes once{final_node(
      kir::Atomic{kir::Atomic::Kind::kAdd, may_load, 0, context.symbols.variable(is_late)})};
  append(once, when(Guard().require_less(is_late, 1), first_prefetches(context, body, steps)));
  append(once, {await, final_node(kir::Assign{flag, 1})});
  body.insert(body.begin(), when(Guard().require_less(awaited, 1), std::move(once)).front());
}

}  // namespace tilewright::lowering
