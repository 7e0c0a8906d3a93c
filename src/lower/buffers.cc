#include <algorithm>
#include <utility>

#include "analysis/loop_modes.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

struct SharedPlace {
  SharedFootprint footprint;
  /// Which of its copies an access means, in terms of the bound loops and of whose turn it is.
  Index copy;
};

/// Has the body that declares a buffer end by passing to its next copy.
Var add_copy_counter(Context& context, BufferId id, int64_t stages) {
  const Var counter = Var::below(context.buffer(id).name + "_turn", stages);
  const kir::Variable variable = context.symbols.variable(counter);
  context.entry.push_back({kir::Let{variable, 0}});

  for_each_node(context.body, [&](Node& node) {
    if (!declares(node.body, id)) return;
    node.body.push_back(final_node(kir::Assign{variable, (variable + kir::Expr(1)) % stages}));
  });
  return counter;
}

SharedPlace place_copies(Context& context, const Allocation& allocation) {
  SharedPlace place{footprint_of(context.buffer(allocation.buffer), allocation)};
  for (const LoopPtr& loop : allocation.loops) {
    if (unit_within_cta(*loop)) place.copy = place.copy * loop->var.range().count() + loop->var;
  }
  const int64_t stages = place.footprint.stages;
  if (allocation.pipeline != nullptr) {
    if (!context.stage) context.stage = Var::below("slot", stages);
    place.copy = *context.stage;
  } else if (stages > 1) {
    place.copy = place.copy * stages + add_copy_counter(context, allocation.buffer, stages);
  }
  return place;
}

/// Each array's size is a multiple of its alignment, so this order leaves no gaps.
void place_arrays(Context& context, const std::map<BufferId, SharedPlace>& places) {
  std::vector<BufferId> ids;
  ids.reserve(places.size());
  for (const auto& [id, place] : places) ids.push_back(id);
  std::ranges::stable_sort(ids, std::greater{},
                           [&](BufferId id) { return places.at(id).footprint.alignment; });
  for (const BufferId id : ids) {
    const Buffer& buffer = context.buffer(id);
    context.symbols.allocate(id, buffer, places.at(id).footprint.bytes() / byte_size(buffer.type));
    context.place_shared(context.symbols.memory(id));
  }
}

}  // namespace

void compact_buffers(Context& context) {
  std::map<BufferId, SharedPlace> places;
  for (const Allocation& allocation : context.resources.allocations) {
    if (!is_shared_memory(context.buffer(allocation.buffer).scope)) continue;
    places[allocation.buffer] = place_copies(context, allocation);
  }
  place_arrays(context, places);

  const auto compacted = [&](Access access) {
    const Allocation* allocation = context.allocation(access.buffer);
    if (allocation == nullptr) return access;
    access = context.within_region(std::move(access));
    const Buffer& buffer = context.buffer(access.buffer);
    if (!is_shared_memory(buffer.scope)) return access;
    Index owner;
    if (buffer.scope == Scope::kCluster) owner = std::exchange(access.indices[0], 0);
    const SharedPlace& place = places.at(access.buffer);
    access.indices = {place.copy * (place.footprint.copy_bytes / byte_size(buffer.type)) +
                      layout_offset(buffer.layout, allocation->region, access.indices)};
    if (buffer.scope == Scope::kCluster &&
        (owner - context.resources.cluster_loops.at(0)->var).range() != Interval{0, 0}) {
      access.indices.push_back(owner);
    }
    return access;
  };
  for_each_node(context.body, [&](Node& node) { rewrite_accesses(node, compacted); });
  drop_unit_loops(context.body);
}

}  // namespace tilewright::lowering
