#include "analysis/allocation.h"

#include <algorithm>

#include "analysis/cluster_reduction.h"
#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "ir/intrinsic.h"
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

/// Between the loops around a reduction across a cluster, a CTA keeps a replica of a buffer, or
/// else a part that no other touches. Returns whether `other` is that of `region`, so far.
bool is_own_part(const Region& region, const Region& other, const Var& rank) {
  for (size_t axis = 0; axis < other.size(); ++axis) {
    const Span& span = other[axis];
    const Span& known = region.empty() ? span : region[axis];
    if (!span.min.mentions(rank) && !known.min.mentions(rank)) continue;
    const Index start = Substitution(rank, 0)(span.min);
    const int64_t step = (Substitution(rank, 1)(span.min) - start).range().min;
    if (span != known || step < span.extent || span.min != start + (rank * step)) return false;
  }
  return true;
}

Allocation allocate(const Program& program, const std::vector<BlockSite>& blocks,
                    const BlockSite& writer) {
  const BufferId id = writer->target.buffer;
  const Buffer& buffer = program.buffer(id);
  Allocation allocation{id, common_loops(blocks, id)};
  const std::vector<LoopPtr> ranks = exchanging_loops(program, *allocation.loops.back());
  for (const BlockSite& block : blocks) {
    std::vector<Access> accesses = loads_of(*block);
    accesses.push_back(block->target);
    for (const Access& access : accesses) {
      if (access.buffer != id) continue;
      if (block.nest != writer.nest) {
        refuse("{} has the scope {}, but blocks {} and {} are in different kernels", buffer.name,
               to_string(buffer.scope), writer->name, block->name);
      }
      std::vector<LoopPtr> inner = block.loops_inside(allocation.loops.back()->id);
      Substitution to_first_rank;
      if (!inner.empty() && std::ranges::count(ranks, inner.front()) != 0) {
        to_first_rank.set(inner.front()->var, ranks.front()->var);
        inner.erase(inner.begin());
      }
      Region touched = region_of(*block, access, inner);
      for (Span& span : touched) span.min = to_first_rank(span.min);
      const bool leaves_cta =
          std::ranges::any_of(inner, [](const LoopPtr& loop) { return spans_ctas(*loop); }) ||
          (!ranks.empty() && !is_own_part(allocation.region, touched, ranks.front()->var));
      if (buffer.scope != Scope::kCluster && leaves_cta) {
        refuse("{} passes from one CTA to another, so its scope must be cluster, not {}",
               buffer.name, to_string(buffer.scope));
      }
      include(allocation.region, touched, buffer);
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

bool completes_by(const BlockSite& block, Completion completion) {
  return block.tile && block.tile->intrinsic && block.tile->intrinsic->completion == completion;
}

/// Whether results on their way to a TMA store can lie where cp.async has put an earlier
/// statement's source. All threads must pass from the one's last use to the other's first together.
bool can_host(const Program& program, const Allocation& host, const Allocation& guest) {
  const std::vector<BlockSite> before = users_of(program, host.buffer);
  const std::vector<BlockSite> after = users_of(program, guest.buffer);
  if (host.pipeline != nullptr || !completes_by(before.front(), Completion::kCopyGroup))
    return false;
  const std::vector<LoopPtr> around(host.loops.begin(),
                                    std::ranges::mismatch(host.loops, guest.loops).in1);
  const auto is_team = [](const LoopPtr& loop) { return unit_within_cta(*loop).has_value(); };
  if (around.empty() || std::ranges::any_of(around, is_team)) return false;
  const auto place_of = [&](const BlockSite& block) {
    return std::ranges::find_if(around.back()->body,
                                [&](const Stmt& child) { return contains(child, block->id); });
  };
  const SharedFootprint room = footprint_of(program.buffer(host.buffer), host);
  const SharedFootprint needed = footprint_of(program.buffer(guest.buffer), guest);
  return place_of(before.back()) < place_of(after.front()) && needed.bytes() <= room.bytes() &&
         room.bytes() % needed.alignment == 0;
}

void find_hosts(const Program& program, std::vector<Allocation>& allocations) {
  const auto is_shared = [&](const Allocation& allocation) {
    return program.buffer(allocation.buffer).scope == Scope::kShared;
  };
  for (Allocation& guest : allocations) {
    if (!is_shared(guest) ||
        !completes_by(users_of(program, guest.buffer).back(), Completion::kBulkGroup)) {
      continue;
    }
    const auto host = std::ranges::find_if(allocations, [&](const Allocation& other) {
      return is_shared(other) && !other.host &&
             std::ranges::count(allocations, std::optional(other.buffer), &Allocation::host) == 0 &&
             can_host(program, other, guest);
    });
    if (host != allocations.end()) guest.host = host->buffer;
  }
}

}  // namespace

int64_t volume_of(const Region& region) {
  int64_t volume = 1;
  for (const Span& span : region) volume = checked_mul(volume, span.extent);
  return volume;
}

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
  find_hosts(program, allocations);
  return allocations;
}

SharedFootprint footprint_of(const Buffer& buffer, const Allocation& allocation) {
  SharedFootprint footprint{.is_hosted = allocation.host.has_value()};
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
