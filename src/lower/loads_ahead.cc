// load_registers_ahead takes each register buffer with two copies that an iteration of a pipelined
// loop fills from global memory. It has the iteration before issue those loads, so that no thread
// waits for them. It refuses nothing: build_multistage_pipeline judges what it leaves.
//
//                                        R_next[0] = U[0, ...]
//   for g < 8  pipeline(...)             for g < 8  pipeline(...)
//     ...                                  ...
//     R[0] = U[g, ...]             =>      R[0] = R_next[0]
//                                          if g < 7
//                                            R_next[0] = U[g + 1, ...]
//     S[...] += P[...] * R[0]              S[...] += P[...] * R[0]

#include <algorithm>

#include "analysis/dataflow.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// Whether all that the node does is to compute the buffer from what earlier kernels have left.
bool only_loads(const Context& context, const Node& node, BufferId id) {
  const auto is_complete = [&](const Access& load) {
    return context.buffer(load.buffer).scope == Scope::kGlobal &&
           std::ranges::none_of(writers_of(context.program, load.buffer),
                                [&](const BlockSite& site) { return site.nest == context.nest; });
  };
  if (node.as<Assign>() == nullptr) {
    return node.body.size() == 1 && only_loads(context, node.body[0], id);
  }
  const std::vector<Access> accesses = accesses_of(node);
  return accesses[0].buffer == id && std::all_of(accesses.begin() + 1, accesses.end(), is_complete);
}

/// Adds to `before` what must precede the loop.
void load_ahead(Context& context, Node& loop, BufferId id, Nodes& before) {
  const auto load = std::ranges::find_if(
      loop.body, [&](const Node& node) { return only_loads(context, node, id); });
  if (load == loop.body.end()) return;
  Buffer buffer = context.buffer(id);
  buffer.layout.copies = 1;
  context.program.replace(id, buffer);
  buffer.name += "_next";
  const BufferId next = context.program.add(buffer);
  context.symbols.allocate(next, buffer, context.symbols.memory(id)->elements);

  const For counter = *loop.as<For>();
  const auto load_for = [&, original = *load](const Index& iteration) {
    Nodes nodes{original};
    for_each_node(nodes, [&](Node& node) {
      if (auto* assign = node.as<Assign>()) assign->target.buffer = next;
    });
    substitute(nodes, {counter.var, iteration});
    return when(Guard().require_less(iteration, counter.extent), std::move(nodes));
  };
  before.push_back({Declare{next}});
  append(before, load_for(0));

  Nodes step{*load};
  for_each_node(step, [&](Node& node) {
    auto* assign = node.as<Assign>();
    if (assign != nullptr) assign->value = context.program.load({next, assign->target.indices});
  });
  append(step, load_for(counter.var + 1));
  loop.body.insert(loop.body.erase(load), step.begin(), step.end());
}

}  // namespace

void load_registers_ahead(Context& context) {
  // Stream-K starts a loop anywhere.
  if (context.resources.streamed) return;
  replace_nodes(context.roles.front().body, has_mode<Pipelined>, [&](Node loop) {
    Nodes nodes;
    for (const Allocation& allocation : context.resources.allocations) {
      if (loads_ahead(context.buffer(allocation.buffer)) &&
          declares(loop.body, allocation.buffer)) {
        load_ahead(context, loop, allocation.buffer, nodes);
      }
    }
    nodes.push_back(std::move(loop));
    return nodes;
  });
}

}  // namespace tilewright::lowering
