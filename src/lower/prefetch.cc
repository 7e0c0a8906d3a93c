// Under a dependent launch, a kernel starts before it may read its inputs. It may still ask L2 for
// them, because L2 sees every later write. So prefetch_first_steps has the producer prefetch the
// TMA loads of its first iterations, once, and only then wait for the previous kernel. The
// consumers wait at their start. It refuses nothing.
//
//                                   if awaited < 1
//                                     for ahead < 2
//                                       prefetch for tma_load(..., A[..., 64 * ahead + k])
//                                     await previous kernel;
//                                     awaited = 1;
//   for k0 < 4  pipeline(...)  =>   for k0 < 4  pipeline(...)

#include <algorithm>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// The TMA loads among the nodes, as L2 prefetches of this CTA's own shares.
Nodes prefetches_of(Nodes nodes) {
  rewrite_nodes(nodes, [](Node node) -> Nodes {
    if (issues(node, Completion::kMbarrier)) {
      const Issue& copy = *node.as<Issue>();
      return {{Issue{.intrinsic = copy.intrinsic, .operands = copy.operands, .prefetches = true}}};
    }
    if (node.body.empty()) return {};
    return {std::move(node)};
  });
  return nodes;
}

Node first_steps_of(const Node& loop, int64_t steps) {
  const For& counter = *loop.as<For>();
  const int64_t count = std::min(steps, counter.var.range().count());
  const Var step = Var::below("ahead", count);
  Nodes body = prefetches_of(loop.body);
  substitute(body, {counter.var, step});
  return {For{step, count, Serial{}},
          when(Guard().require_less(step, counter.extent), std::move(body))};
}

}  // namespace

void prefetch_first_steps(Context& context) {
  const int64_t steps = context.resources.prefetched_steps();
  if (steps == 0) return;
  const Node await = final_node(kir::AwaitPreviousKernel{});
  Nodes& consumers = context.roles.front().body;
  consumers.insert(consumers.begin(), await);

  const Var awaited = Var::below("awaited", 2);
  const kir::Variable flag = context.symbols.variable(awaited);
  context.entry.push_back({kir::Let{flag, 0}});
  replace_nodes(context.roles.back().body, has_mode<Pipelined>, [&](Node node) {
    Nodes nodes = when(Guard().require_less(awaited, 1),
                       {first_steps_of(node, steps), await, final_node(kir::Assign{flag, 1})});
    nodes.push_back(std::move(node));
    return nodes;
  });
}

}  // namespace tilewright::lowering
