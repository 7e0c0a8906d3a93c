#include "analysis/allocation.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "ir/target.h"

namespace tilewright {
namespace {

/// TMA's least alignment in shared memory.
constexpr int64_t kSharedAlignment = 128;

std::vector<AxisDigit> physical_axes(const Layout& layout, size_t rank) {
  std::vector<AxisDigit> axes = layout.axes;
  for (int axis = 0; layout.axes.empty() && std::cmp_less(axis, rank); ++axis) {
    axes.push_back({axis});
  }
  return axes;
}

/// The room that each of `axes` has.
std::vector<int64_t> physical_extents(const std::vector<AxisDigit>& axes, const Layout& layout,
                                      const Region& region) {
  std::vector<int64_t> extents;
  extents.reserve(axes.size());
  for (const AxisDigit& axis : axes) {
    const bool is_open = axis.extent == Term::kUnbounded;
    extents.push_back(is_open ? ceil_div(region[axis.axis].extent, axis.lower) : axis.extent);
  }
  if (!extents.empty()) extents.back() += layout.row_padding;
  return extents;
}

/// Each CTA allocates its own part of a cluster buffer: one value of the first axis.
void keep_own_part(const Buffer& buffer, const BlockSite& writer, Allocation& allocation) {
  const std::vector<Index> indices = bindings_of(*writer)(writer->target.indices);
  const auto is_owner = [&](const LoopPtr& loop) {
    return unit_of(*loop) == Unit::kCluster && !indices.empty() &&
           (indices[0] - loop->var).range() == Interval{0, 0};
  };
  if (std::ranges::none_of(writer.loops, is_owner)) {
    refuse("block {} does not index the first axis of {} by a cluster loop", writer->name,
           buffer.name);
  }
  allocation.region[0] = {0, 1};
}

Allocation allocate(const Program& program, const std::vector<BlockSite>& blocks,
                    const BlockSite& writer) {
  const BufferId id = writer->target.buffer;
  const Buffer& buffer = program.buffer(id);
  Allocation allocation{id, common_loops(blocks, id)};
  for (const BlockSite& block : blocks) {
    std::vector<Access> accesses = loads_of(*block);
    accesses.push_back(block->target);
    for (const Access& access : accesses) {
      if (access.buffer != id) continue;
      if (block.nest != writer.nest) {
        refuse("{} has the scope {}, but blocks {} and {} are in different kernels", buffer.name,
               to_string(buffer.scope), writer->name, block->name);
      }
      const std::vector<LoopPtr> inner = block.loops_inside(allocation.loops.back()->id);
      if (buffer.scope != Scope::kCluster &&
          std::ranges::any_of(inner, [](const LoopPtr& loop) { return spans_ctas(*loop); })) {
        refuse("{} passes from one CTA to another, so its scope must be cluster, not {}",
               buffer.name, to_string(buffer.scope));
      }
      include(allocation.region, region_of(*block, access, inner), buffer);
    }
  }
  // Loops may run past a block's domain, but the block does not.
  for (size_t axis = 0; axis < allocation.region.size(); ++axis) {
    Span& span = allocation.region[axis];
    const int64_t room = buffer.shape[axis].range().max - span.min.range().min;
    span.extent = std::clamp<int64_t>(room, 1, span.extent);
  }
  if (buffer.scope == Scope::kCluster) keep_own_part(buffer, writer, allocation);
  const auto* pipeline = std::get_if<Pipelined>(&allocation.loops.back()->mode);
  if (pipeline != nullptr && std::ranges::count(pipeline->fills, writer->id) != 0) {
    allocation.pipeline = pipeline;
  }
  return allocation;
}

}  // namespace

std::vector<Allocation> allocations_of(const Program& program, size_t nest) {
  std::vector<Allocation> allocations;
  for (const BlockSite& block : blocks_in_nest(program, nest)) {
    const BufferId id = block->target.buffer;
    const Buffer& buffer = program.buffer(id);
    if (buffer.role != BufferRole::kTemporary) continue;
    if (std::ranges::count(allocations, id, &Allocation::buffer) != 0) continue;
    const std::vector<BlockSite> users = users_of(program, id);
    const bool is_private = !common_loops(users, id).empty();
    if (buffer.scope == Scope::kGlobal && is_private) {
      refuse("{} lives within one iteration of a loop; set its scope to shared or register",
             buffer.name);
    }
    if (buffer.scope == Scope::kGlobal) continue;
    if (!is_private) {
      refuse("{} has the scope {}, but no loop holds all its accesses", buffer.name,
             to_string(buffer.scope));
    }
    allocations.push_back(allocate(program, users, block));
  }
  return allocations;
}

SharedFootprint footprint_of(const Buffer& buffer, const Allocation& allocation) {
  SharedFootprint footprint;
  for (const LoopPtr& loop : allocation.loops) {
    if (unit_within_cta(*loop) && allocation.pipeline == nullptr)
      footprint.instances *= loop->var.range().count();
  }
  footprint.stages =
      allocation.pipeline != nullptr ? allocation.pipeline->depth : buffer.layout.copies;
  footprint.alignment = std::max(kSharedAlignment, swizzle_period(buffer.layout.swizzle));
  int64_t bytes = byte_size(buffer.type);
  const std::vector<AxisDigit> axes = physical_axes(buffer.layout, allocation.region.size());
  for (const int64_t extent : physical_extents(axes, buffer.layout, allocation.region)) {
    bytes = checked_mul(bytes, extent);
  }
  footprint.copy_bytes = round_up(bytes, footprint.alignment);
  return footprint;
}

Index layout_offset(const Layout& layout, const Region& region, const std::vector<Index>& local) {
  const std::vector<AxisDigit> axes = physical_axes(layout, region.size());
  const std::vector<int64_t> extents = physical_extents(axes, layout, region);
  Index offset;
  for (size_t i = 0; i < axes.size(); ++i) {
    offset = offset * extents[i] + digit(local[axes[i].axis], axes[i].lower, axes[i].extent);
  }
  return offset;
}

}  // namespace tilewright
