#include "search/work.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/contraction.h"
#include "analysis/loop_modes.h"
#include "ir/intrinsic.h"
#include "search/warp_access.h"

namespace tilewright {
namespace {

constexpr double kBytesPerPass = 128;

/// The instructions that one evaluation takes, besides its loads.
double arithmetic_in(const Expr& expr) {
  if (const auto* where = expr.as<Where>()) return 1 + arithmetic_in(where->inside);
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr) return 0;
  constexpr double kFunction = 8;
  const bool is_function = apply->op >= Op::kDiv && apply->op <= Op::kSigmoid;
  double count = is_function ? kFunction : (apply->op == Op::kCast ? 0.5 : 1);
  for (const Expr& operand : apply->operands) count += arithmetic_in(operand);
  return count;
}

bool is_unrolled(const Loop& loop) {
  return std::holds_alternative<Unrolled>(loop.mode) ||
         std::holds_alternative<Vectorized>(loop.mode);
}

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
  int64_t size_of(const Var& size) const {
    return sizes_[std::ranges::find(program_.sizes, size) - program_.sizes.begin()];
  }
  double value_of(const Index& extent) const {
    return static_cast<double>(evaluate(extent, [this](const Var& size) { return size_of(size); }));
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
    const double issues =
        iterations(block, [&](const Loop& loop) { return !is_in_tile(block, loop); });
    double instructions = 0;
    if (intrinsic == nullptr) {
      const double each =
          factors_of(*block) ? 1 : arithmetic_in(block->value) + (block->combine ? 1 : 0);
      instructions = issues * each / kWarpThreads;
    } else if (!uses_map(block)) {
      phase.matrix_cycles += issues * intrinsic->matrix_cycles;
      instructions = issues * static_cast<double>(threads_in(intrinsic->issuer)) / kWarpThreads;
    }
    double round_trips = 0;
    instructions += add_access(block, block->target, phase, round_trips);
    for (const Access& load : loads_of(*block))
      instructions += add_access(block, load, phase, round_trips);

    const auto* pipeline = in_ring ? &std::get<Pipelined>(ring->mode) : nullptr;
    const bool fills = in_ring && std::ranges::count(pipeline->fills, block->id) != 0;
    (fills && pipeline->producer ? phase.producer_instructions : phase.instructions) +=
        instructions;
    if (intrinsic == nullptr) phase.round_trips += round_trips;
  }

  static bool uses_map(const BlockSite& block) {
    return block.tile && block.tile->intrinsic &&
           std::ranges::any_of(block.tile->intrinsic->operands, [](const OperandKind& kind) {
             return std::holds_alternative<Mapped>(kind);
           });
  }

  /// Whether a loop's variable takes part in an access.
  static auto movers_of(const BlockSite& block, const Access& access) {
    return [indices = bindings_of(*block)(access.indices)](const Loop& loop) {
      return std::ranges::any_of(indices, [&](const Index& i) { return i.mentions(loop.var); });
    };
  }

  /// Returns the instructions that it takes.
  double add_access(const BlockSite& block, const Access& access, Phase& phase,
                    double& round_trips) {
    const Buffer& buffer = program_.buffer(access.buffer);
    if (buffer.scope == Scope::kRegister) return 0;
    const auto moves = movers_of(block, access);
    const auto element = static_cast<double>(byte_size(buffer.type));
    const bool is_global = buffer.scope == Scope::kGlobal;
    const bool writes = access.buffer == block->target.buffer;
    const auto is_own = [](const Loop& loop) {
      return !std::holds_alternative<Multicast>(loop.mode);
    };
    const double bytes =
        element * iterations(block, [&](const Loop& loop) { return moves(loop) && is_own(loop); });
    if (is_global) add_footprint(block, access, element * iterations(block, moves), moves);
    if (is_global) (writes ? phase.stored_bytes : phase.loaded_bytes) += bytes;

    const bool is_whole_tile = block.tile && block.tile->intrinsic &&
                               (uses_map(block) || block.tile->intrinsic->issuer != Unit::kThread);
    if (is_whole_tile && is_global && uses_map(block)) {
      const auto in_turn = [&](const Loop& loop) {
        return !is_in_tile(block, loop) && !unit_of(loop);
      };
      phase.boxes +=
          iterations(block, [&](const Loop& loop) { return in_turn(loop) && is_own(loop); });
      phase.box_rows += bytes / element / value_of(block.loops.back()->extent);
    }
    if (is_whole_tile) {
      const auto is_read = [&](const Loop& loop) {
        return !is_in_tile(block, loop) || moves(loop);
      };
      if (!is_global) phase.tile_passes += element * iterations(block, is_read) / kBytesPerPass;
      return 0;
    }

    // Loops that pick registers are unrolled, and the compiler then loads an element but once.
    const bool fills_registers = program_.buffer(block->target.buffer).scope == Scope::kRegister;
    const auto picks = movers_of(block, block->target);
    const bool is_fragment = std::ranges::none_of(
        block.loops, [](const LoopPtr& loop) { return unit_of(*loop) == Unit::kThread; });
    const auto is_straight = [&](const Loop& loop) {
      const bool is_serial = std::holds_alternative<Serial>(loop.mode);
      return is_unrolled(loop) || is_in_tile(block, loop) ||
             (is_serial && picks(loop) && (fills_registers || is_fragment));
    };
    const WarpAccess warp =
        warp_access(program_, block, access, [this](const Var& size) { return size_of(size); });
    const double requests =
        iterations(block, [&](const Loop& loop) { return moves(loop) || !is_straight(loop); }) /
        (warp.width * kWarpThreads);
    phase.ordinary_passes += requests * warp.passes;
    if (is_global && writes) phase.stored_bytes += bytes * (warp.waste - 1);
    if (is_global && !writes) {
      round_trips = std::max(round_trips, iterations(block, [&](const Loop& loop) {
                               return !is_straight(loop) && !unit_of(loop);
                             }));
    }
    constexpr double kInstructionsPerIndexStep = 3;
    return requests * (is_global ? 2 + kInstructionsPerIndexStep * warp.index_work : 1);
  }

  void add_footprint(const BlockSite& block, const Access& access, double bytes_of_tile,
                     const std::function<bool(const Loop&)>& moves) {
    if (!counted_.insert(access.buffer).second) return;
    const Buffer& buffer = program_.buffer(access.buffer);
    auto bytes = static_cast<double>(byte_size(buffer.type));
    for (const Index& extent : buffer.shape) bytes *= value_of(extent);
    if (access.buffer == block->target.buffer) {
      work_.written_bytes += bytes;
      return;
    }
    work_.read_bytes += bytes;
    work_.wave_bytes += std::min(bytes, bytes_of_tile * distinct_in_wave(moves));
    if (buffer.role == BufferRole::kTemporary) work_.reread_bytes += bytes;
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
