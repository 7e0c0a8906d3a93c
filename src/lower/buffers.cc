// compact_buffers takes a nest whose local buffers are indexed like whole tensors, and counts their
// coordinates from the start of each buffer's region. It places the shared buffers in shared
// memory, with a copy for each stage and for each team that has its own. A shared access is left
// with one index, its offset before the swizzle; an access of another CTA's memory has that CTA's
// rank as a second. Loops of one iteration are dropped. It refuses nothing.
//
//   Sum[128 * i0 + 64 * i1 + i3, 64 * j0 + j1]   =>   Sum[64 * i1 + i3, j1]
//   A_shared[128 * i0 + i, 64 * k0 + k]          =>   A_shared[8192 * slot + 64 * i + k]

#include <algorithm>
#include <utility>

#include "analysis/loop_modes.h"
#include "lower/passes.h"
#include "support/map_to_vector.h"

namespace tilewright::lowering {
namespace {

struct SharedPlace {
  SharedFootprint footprint;
  /// Which copy of the buffer an access means, in terms of the bound loops and the stage.
  Index copy;
};

/// For `multi_buffer`: adds a counter of the copy in use, which the declaring body advances at its
/// end.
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
    const int64_t loop = allocation.loops.back()->var.id();
    place.copy = context.stages.try_emplace(loop, Var::below("slot", stages)).first->second;
  } else if (stages > 1) {
    place.copy = place.copy * stages + add_copy_counter(context, allocation.buffer, stages);
  }
  return place;
}

/// Each array's size is a multiple of its alignment, so this order leaves no gaps. Guests come
/// last.
void place_arrays(Context& context, const std::map<BufferId, SharedPlace>& places) {
  std::vector<BufferId> ids = map_to_vector(places, [](const auto& entry) { return entry.first; });
  const auto host_of = [&](BufferId id) { return context.allocation(id)->host.value_or(id); };
  std::map<BufferId, int64_t> alignments;
  for (const auto& [id, place] : places) {
    const Buffer& buffer = context.buffer(id);
    context.symbols.allocate(id, buffer, place.footprint.extent_bytes() / byte_size(buffer.type));
    alignments[host_of(id)] = std::max(alignments[host_of(id)], place.footprint.alignment);
  }
  std::ranges::stable_sort(ids, std::greater{}, [&](BufferId id) { return alignments[id]; });
  std::map<BufferId, int64_t> offsets;
  for (const BufferId id : ids) {
    const kir::Memory& memory = context.symbols.memory(id);
    if (host_of(id) != id) {
      context.kernel.shared.push_back({memory, offsets.at(host_of(id))});
      continue;
    }
    offsets[id] = context.kernel.shared_bytes;
    context.place_shared(memory);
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
