// Sibling loops on the cluster are stages. They run one after the other, with the whole cluster
// meeting between them. A producer has only the first to run, and attends the meetings when it is
// done.

#include <algorithm>

#include "analysis/loop_modes.h"
#include "lower/passes.h"

namespace tilewright::lowering {

void separate_cluster_stages(Draft& draft) {
  const std::vector<LoopPtr>& later = draft.resources.later_cluster_loops;
  const auto is_shared_by_cluster = [&](const Allocation& allocation) {
    return draft.buffer(allocation.buffer).scope == Scope::kCluster;
  };
  if (later.empty()) {
    if (std::ranges::none_of(draft.resources.allocations, is_shared_by_cluster)) return;
    refuse("a cluster buffer must be read in a later loop on the cluster than it is written in");
  }
  const LoopSite first = locate<Loop>(draft.program, draft.resources.cluster_loops[0]->id);
  const LoopPtr& ring = draft.resources.pipelined;
  if (!std::ranges::all_of(first.loops,
                           [](const LoopPtr& loop) { return unit_of(*loop).has_value(); }) ||
      (ring && !contains(first.node, ring->id))) {
    refuse("sibling loops on the cluster must run once, and only the first may hold a pipeline");
  }
  const kir::Barrier meeting{kir::Barrier::Kind::kCluster};
  rewrite_nodes(draft.roles.front().body, [&](Node node) -> Nodes {
    if (node.as<For>() == nullptr || !is_index_of(later)(node.as<For>()->var)) {
      return {std::move(node)};
    }
    return {final_node(meeting), std::move(node)};
  });
  if (draft.roles.size() > 1) {
    append(draft.roles.back().body, Nodes(later.size(), final_node(meeting)));
  }
  draft.outlives_cluster = true;
}

}  // namespace tilewright::lowering
