#include "analysis/register_pressure.h"

#include <algorithm>
#include <ranges>

#include "analysis/loop_modes.h"

namespace tilewright {
namespace {

int64_t registers_for(const Buffer& buffer, const Allocation& allocation, int64_t owners) {
  for (const LoopPtr& loop : allocation.loops) {
    if (const auto unit = unit_within_cta(*loop)) owners = threads_in(*unit);
  }
  int64_t bytes = byte_size(buffer.type);
  for (const Span& span : allocation.region) bytes = checked_mul(bytes, span.extent);
  return buffer.layout.copies * ceil_div(bytes, 4 * owners);
}

/// The positions of the first and the last block during which a buffer holds values.
struct Lifetime {
  size_t first = 0;
  size_t last = 0;
  /// Whether the last block is elementwise, so that its result can take the buffer's place.
  bool is_replaced = false;
};

/// A buffer lives to the end of the loop that its last user is in. An overlapped loop keeps its
/// last product's operand throughout.
Lifetime lifetime_of(const Program& program, const std::vector<BlockSite>& blocks,
                     const Allocation& allocation) {
  const auto uses = [&](const BlockSite& block) {
    return block->target.buffer == allocation.buffer || reads(*block, allocation.buffer);
  };
  const auto first = std::ranges::find_if(blocks, uses);
  const auto backwards = std::views::reverse(blocks);
  const auto last = std::ranges::find_if(backwards, uses);
  const LoopPtr& home = allocation.loops.back();
  const bool is_carried = std::holds_alternative<Overlapped>(home->mode) && last->tile;
  const std::vector<LoopPtr> inner = last->loops_inside(home->id);
  const NodeId span = is_carried || inner.empty() ? home->id : inner.front()->id;
  const auto is_within = [&](const BlockSite& block) { return block.is_under(span); };

  Lifetime life{static_cast<size_t>(first - blocks.begin()),
                static_cast<size_t>(blocks.rend() - last - 1)};
  const size_t own = life.last;
  if (is_carried) life.first = std::ranges::find_if(blocks, is_within) - blocks.begin();
  if (!inner.empty()) life.last = blocks.rend() - std::ranges::find_if(backwards, is_within) - 1;
  life.is_replaced = life.last == own && !(*last)->combine && !last->tile &&
                     program.buffer((*last)->target.buffer).scope == Scope::kRegister &&
                     (*last)->target.buffer != allocation.buffer;
  return life;
}

}  // namespace

int64_t registers_in_use(const Program& program, size_t nest, const Resources& resources) {
  const std::vector<BlockSite> blocks = blocks_in_nest(program, nest);
  // Before each block, and after the last.
  std::vector<int64_t> held(blocks.size() + 1);
  for (const Allocation& allocation : resources.allocations) {
    const Buffer& buffer = program.buffer(allocation.buffer);
    if (is_shared_memory(buffer.scope)) continue;
    const Lifetime life = resources.pipelines.empty() ? Lifetime{0, blocks.size() - 1}
                                                      : lifetime_of(program, blocks, allocation);
    const int64_t registers = registers_for(buffer, allocation, resources.threads.consumers);
    const size_t end = life.last + (life.is_replaced ? 0 : 1);
    for (size_t i = life.first + 1; i <= end; ++i) held[i] += registers;
  }
  return std::ranges::max(held);
}

}  // namespace tilewright
