#include "search/work.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/loop_modes.h"
#include "ir/intrinsic.h"

namespace tilewright {
namespace {

/// A warp's access of a fragment's elements touches a sector in each of this many rows.
constexpr double kFragmentRows = 8;

class WorkCounter {
 public:
  WorkCounter(const Program& program, const Resources& resources, std::span<const int64_t> sizes)
      : program_(program), resources_(resources), sizes_(sizes) {}

  Work count(size_t nest, const Target& target) {
    for (const LoopPtr& loop : resources_.grid_loops) work_.tiles *= value_of(loop->extent);
    const int64_t room = target.processors * resources_.resident_ctas(target) / resources_.cluster;
    work_.workers =
        std::clamp(work_.tiles, 1.0,
                   static_cast<double>(std::clamp<int64_t>(resources_.max_workers, 1, room)));
    for (const BlockSite& block : blocks_of(program_)) {
      if (block.nest == nest) add_block(block);
    }
    return work_;
  }

 private:
  double value_of(const Index& extent) const {
    return static_cast<double>(evaluate(extent, [&](const Var& size) {
      return sizes_[std::ranges::find(program_.sizes, size) - program_.sizes.begin()];
    }));
  }

  /// The iterations that one CTA runs of those loops around the block that `counts` accepts.
  double iterations(const BlockSite& block, const std::function<bool(const Loop&)>& counts) const {
    double product = 1;
    for (const LoopPtr& loop : block.loops) {
      if (!spans_ctas(*loop) && counts(*loop)) product *= value_of(loop->extent);
    }
    return product;
  }

  static bool is_in_tile(const BlockSite& block, const Loop& loop) {
    return block.tile && contains(block.tile->body[0], loop.id);
  }

  void add_block(const BlockSite& block) {
    const LoopPtr& ring = resources_.pipelined;
    const bool in_ring = ring && block.is_under(ring->id);
    Phase& phase = in_ring || !ring ? work_.main : work_.rest;
    if (in_ring) {
      work_.steps = iterations(
          block, [&](const Loop& loop) { return loop.id == ring->id || !contains(ring, loop.id); });
    }
    const Intrinsic* intrinsic = block.tile ? block.tile->intrinsic.get() : nullptr;
    if (intrinsic != nullptr) {
      const auto is_issue = [&](const Loop& loop) { return !is_in_tile(block, loop); };
      phase.matrix_cycles += iterations(block, is_issue) * intrinsic->matrix_cycles;
      if (intrinsic->issuer == Unit::kThread) {
        phase.handovers += iterations(block, [&](const Loop& loop) {
          return is_issue(loop) && !unit_of(loop) && !std::holds_alternative<Multicast>(loop.mode);
        });
      }
    } else {
      phase.thread_operations += iterations(block, [](const Loop&) { return true; }) *
                                 static_cast<double>(block->value.size());
    }
    add_access(block, block->target, phase);
    for (const Access& load : loads_of(*block)) add_access(block, load, phase);
  }

  void add_access(const BlockSite& block, const Access& access, Phase& phase) {
    const Buffer& buffer = program_.buffer(access.buffer);
    if (buffer.scope == Scope::kRegister) return;
    const std::vector<Index> indices = bindings_of(*block)(access.indices);
    const auto moves = [&](const Loop& loop) {
      return std::ranges::any_of(indices, [&](const Index& i) { return i.mentions(loop.var); });
    };
    const auto element = static_cast<double>(byte_size(buffer.type));
    if (buffer.scope == Scope::kShared) {
      phase.shared_bytes += element * iterations(block, [&](const Loop& loop) {
                              return !is_in_tile(block, loop) || moves(loop);
                            });
      return;
    }

    const double distinct = element * iterations(block, moves);
    phase.l2_bytes += element * iterations(block, [&](const Loop& loop) {
                        return moves(loop) && !std::holds_alternative<Multicast>(loop.mode);
                      });
    if (!block.tile) add_ordinary_access(block, buffer, distinct, phase);
    if (!counted_.insert(access.buffer).second) return;
    double bytes = element;
    for (const Index& extent : buffer.shape) bytes *= value_of(extent);
    if (access.buffer == block->target.buffer) {
      work_.written_bytes += bytes;
    } else {
      work_.read_bytes += bytes;
      work_.wave_bytes += std::min(bytes, distinct * distinct_in_wave(moves));
    }
  }

  void add_ordinary_access(const BlockSite& block, const Buffer& buffer, double bytes,
                           Phase& phase) const {
    const int64_t element = byte_size(buffer.type);
    const double accesses = bytes / static_cast<double>(std::max(buffer.alignment, element));
    const bool is_spread = std::ranges::any_of(
        block.loops, [](const LoopPtr& loop) { return unit_of(*loop) == Unit::kThread; });
    phase.global_requests += accesses / kWarpThreads * (is_spread ? 1 : kFragmentRows);
    if (&phase == &work_.main && resources_.threads.producers != 0) {
      phase.producer_loads += accesses / static_cast<double>(resources_.threads.producers);
    }
  }

  /// How many different tiles of a buffer the CTAs that run together read.
  double distinct_in_wave(const std::function<bool(const Loop&)>& moves) const {
    std::vector<LoopPtr> order = resources_.grid_loops;
    double left = work_.workers;
    double distinct = 1;
    double band = 1;
    if (resources_.distribution && order.size() >= 2) {
      const Loop& banded = *order.end()[-2];
      band = std::clamp(value_of(banded.extent), 1.0,
                        static_cast<double>(resources_.distribution->band));
      distinct = moves(banded) ? band : 1;
      left = std::ceil(left / band);
    }
    for (size_t i = order.size(); i-- > 0;) {
      const double extent = value_of(order[i]->extent) / (i + 2 == order.size() ? band : 1);
      const double taken = std::clamp(extent, 1.0, std::max(left, 1.0));
      if (moves(*order[i])) distinct *= taken;
      left = std::ceil(left / taken);
    }
    for (const LoopPtr& loop : resources_.cluster_loops) {
      if (moves(*loop)) distinct *= value_of(loop->extent);
    }
    return distinct;
  }

  const Program& program_;
  const Resources& resources_;
  std::span<const int64_t> sizes_;
  Work work_;
  std::set<BufferId> counted_;
};

}  // namespace

Work work_of(const Program& program, size_t nest, const Resources& resources, const Target& target,
             std::span<const int64_t> sizes) {
  return WorkCounter(program, resources, sizes).count(nest, target);
}

}  // namespace tilewright
