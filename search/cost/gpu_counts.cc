#include "search/cost/gpu_counts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "analysis/balancing.h"
#include "analysis/cases.h"
#include "analysis/constants.h"
#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "analysis/loop_modes.h"
#include "analysis/masks.h"
#include "analysis/padding.h"
#include "analysis/program_facts.h"
#include "analysis/strides.h"
#include "ir/intrinsic.h"
#include "search/cost/grouped_tiles.h"
#include "search/cost/trimmed_trips.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

constexpr double kBytesPerPass = 128;
constexpr int64_t kMostCtasPerSm = 32;
/// What is left of an address's arithmetic once the compiler has moved it out of the loop.
constexpr double kHoistedShare = 0.25;
/// The loads that a thread of an epilogue has in flight at the most.
constexpr double kLoadsInFlight = 32;
/// The registers for the address of one of an epilogue's sources, and its values in use.
constexpr double kRegistersPerSource = 4;
/// Half of a shift, a mask, a sum and a product.
constexpr double kInstructionsPerCode = 2;

double instructions_of(Op op) {
  if (op == Op::kCast) return 0.5;
  if (op == Op::kQuickExp2) return 1;
  if (op == Op::kPow) return 64;
  // These are polynomials, where other functions have an instruction of their own.
  if (op == Op::kSin || op == Op::kCos || op == Op::kExpm1 || op == Op::kLog1p) return 24;
  return op == Op::kDiv || is_unary_function(op) ? 8 : 1;
}

/// The instructions that one evaluation takes, besides its loads.
double arithmetic_in(const Expr& expr) {
  if (const auto* where = expr.as<Where>()) return 1 + arithmetic_in(where->inside);
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr) return 0;
  double count = instructions_of(apply->op);
  for (const Expr& operand : apply->operands) count += arithmetic_in(operand);
  return count;
}

/// Those of the instructions that a special function unit runs.
double special_functions_in(const Expr& expr) {
  if (const auto* where = expr.as<Where>()) return special_functions_in(where->inside);
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr) return 0;
  const Op op = apply->op;
  const bool is_single = op == Op::kQuickExp2 || op == Op::kExp || op == Op::kRsqrt;
  double count = is_single ? 1 : (is_approximated(op) ? 2 : 0);
  for (const Expr& operand : apply->operands) count += special_functions_in(operand);
  return count;
}

/// What is left of a value for each of a fragment's elements. The compiler computes once what does
/// not move `along` it, and confine_masks keeps masks to the tiles at an edge.
Expr per_element(const Expr& value, const Var& along) {
  if (!mentions(value, along)) return Expr::constant(Scalar::of(value.type(), 0));
  const auto* where = value.as<Where>();
  const std::optional<Where> mask = where != nullptr ? *where : as_mask(value);
  if (mask && mask->inside != value) return per_element(mask->inside, along);
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value;
  return with_operands(value, map_to_vector(apply->operands, [&](const Expr& operand) {
                         return per_element(operand, along);
                       }));
}

/// The operations on the way from a load of `sums` to the value. The compiler does the others once
/// for each row or column of a fragment.
double arithmetic_on(const Expr& value, BufferId sums) {
  bool has_sums = false;
  for_each_load(value, [&](const Access& load, const Guard&) { has_sums |= load.buffer == sums; });
  if (const auto* where = value.as<Where>()) return arithmetic_on(where->inside, sums);
  const auto* apply = value.as<Apply>();
  if (apply == nullptr || !has_sums) return 0;
  // Converting an integer takes a slower unit, which counts as two instructions.
  double count = apply->op == Op::kCast ? 2 : instructions_of(apply->op);
  for (const Expr& operand : apply->operands) count += arithmetic_on(operand, sums);
  return count;
}

/// Null if the kernel has no pipeline.
LoopPtr mainloop_of(const Program& program, const Resources& resources) {
  if (resources.pipelines.empty()) return nullptr;
  std::vector<LoopPtr> loops = locate<Loop>(program, resources.pipelines.front()->id).loops;
  loops.push_back(resources.pipelines.front());
  while (!contains(loops.back(), resources.pipelines.back()->id)) loops.pop_back();
  const auto streams = std::ranges::find_if(loops, [](const LoopPtr& loop) {
    return std::holds_alternative<Serial>(loop->mode) && loop->body.size() > 1;
  });
  return streams != loops.end() ? *streams : loops.back();
}

bool is_unrolled(const Loop& loop) {
  return std::holds_alternative<Unrolled>(loop.mode) ||
         std::holds_alternative<Vectorized>(loop.mode);
}

/// What the threads that run one block do, whatever their role.
struct Issued {
  double instructions = 0;
  double index_steps = 0;
  double round_trips = 0;
};

class GpuCounter {
 public:
  GpuCounter(const Program& program, const Resources& resources, std::span<const int64_t> sizes)
      : program_(program),
        resources_(resources),
        sizes_(sizes),
        mainloop_(mainloop_of(program, resources)) {
    if (const std::optional<Balance>& balance = resources.balance) {
      balanced_.emplace(program, *balance,
                        [this](const Index& index) { return std::llround(value_of(index)); });
    }
  }

  GpuCounts count(size_t nest, const Target& target) {
    grouped_ = grouped_tiles_of(program_, nest, resources_);
    for (const LoopPtr& loop : resources_.grid_loops) counts_.tiles *= extent_of(*loop);
    counts_.processors = static_cast<double>(target.processors_for(resources_.cluster));
    const int64_t ctas_per_sm = std::min(resources_.resident_ctas(target), kMostCtasPerSm);
    const int64_t room = std::llround(counts_.processors) * ctas_per_sm / resources_.cluster;
    counts_.workers = std::clamp(
        counts_.tiles, 1.0,
        static_cast<double>(std::max<int64_t>(std::min(resources_.max_workers, room), 1)));
    counts_.is_phased =
        resources_.pipelines.size() > 1 || (mainloop_ && mainloop_ != resources_.pipelines[0]);
    for (const LoopPtr& pipeline : resources_.pipelines) add_pipeline(pipeline);
    for (const BlockSite& block : blocks_in_nest(program_, nest)) add_cases(block);
    return counts_;
  }

 private:
  int64_t size_of(const Var& size) const { return value_at(size, program_, sizes_); }
  double value_of(const Index& extent) const {
    return static_cast<double>(value_at(extent, program_, sizes_));
  }

  double extent_of(const Loop& loop) const {
    if (grouped_ && loop.id == grouped_->loop->id) {
      return std::min(value_of(loop.extent), std::ceil(grouped_->used_tiles));
    }
    return balanced_ && balanced_->is_balanced(loop) ? balanced_->count() : value_of(loop.extent);
  }

  /// What balanced tiles leave of the block's work in the loops that `counts` accepts.
  double share_of(const BlockSite& block, const std::function<bool(const Loop&)>& counts) const {
    const Loop* narrowed = balanced_ ? balanced_->narrowed_loop(block) : nullptr;
    return narrowed != nullptr && counts(*narrowed) ? balanced_->share_of(block) : 1;
  }

  /// The iterations that one CTA runs of those loops around the block that `counts` accepts.
  double iterations(const BlockSite& block, const std::function<bool(const Loop&)>& counts) const {
    double product = share_of(block, counts);
    for (const LoopPtr& loop : block.loops) {
      if (!spans_ctas(*loop) && counts(*loop)) product *= trips_of(*loop);
    }
    return product;
  }

  double trips_of(const Loop& loop) const {
    const auto trimmed = mean_trips_.find(loop.id);
    return trimmed != mean_trips_.end() ? trimmed->second : value_of(loop.extent);
  }

  void add_pipeline(const LoopPtr& pipeline) {
    const LoopSite site = locate<Loop>(program_, pipeline->id);
    double steps = value_of(pipeline->extent);
    for (const LoopPtr& loop : site.loops) {
      if (const auto* overlap = std::get_if<Overlapped>(&loop->mode)) counts_.overlap = *overlap;
      if (!loop->guard.empty() && !mean_trips_.contains(loop->id)) {
        const TrimmedTrips trips = trimmed_trips(
            resources_, *loop, counts_.workers, [this](const Var& size) { return size_of(size); },
            program_.sizes);
        mean_trips_[loop->id] = trips.mean;
        counts_.imbalance = std::max(counts_.imbalance, trips.imbalance);
      }
      if (unit_of(*loop) == Unit::kWarpgroup) counts_.turns = value_of(loop->extent);
      if (!spans_ctas(*loop)) steps *= trips_of(*loop);
    }
    counts_.steps += steps;
  }

  static bool is_in_tile(const BlockSite& block, const Loop& loop) {
    return block.tile && contains(block.tile->body[0], loop.id);
  }

  void add_block(const BlockSite& block) {
    const bool in_pipeline = mainloop_ && block.is_under(mainloop_->id);
    Phase& phase = in_pipeline || !mainloop_ ? counts_.main : counts_.rest;
    const Intrinsic* intrinsic = block.tile ? block.tile->intrinsic.get() : nullptr;
    const double issues =
        iterations(block, [&](const Loop& loop) { return !is_in_tile(block, loop); });
    double instructions = 0;
    const std::optional<BufferId> scaled = in_pipeline ? scaled_sums(block) : std::nullopt;
    if (scaled) {
      // A last multiplication is fused with the addition.
      const double each = arithmetic_on(block->value, *scaled) + (factors_of(*block) ? 0 : 1);
      instructions = issues * each / kWarpThreads;
    } else if (intrinsic == nullptr) {
      const bool is_fragment = counts_.is_phased && !block->iterators.empty();
      const Expr value =
          is_fragment ? per_element(block->value, block->iterators.back().var) : block->value;
      double each = factors_of(*block) ? 1 : arithmetic_in(value) + (block->combine ? 1 : 0);
      if (is_decoded_in_pairs(*block)) each = kInstructionsPerCode;
      instructions = issues * each / kWarpThreads;
      phase.special_instructions += issues * special_functions_in(value) / kWarpThreads;
    } else if (map_of(block) == nullptr) {
      const double share =
          share_of(block, [&](const Loop& loop) { return is_in_tile(block, loop); });
      phase.matrix_cycles += issues * share * intrinsic->matrix_cycles;
      instructions = issues * static_cast<double>(threads_in(intrinsic->issuer)) / kWarpThreads;
    }
    if (!scaled && factors_of(*block) &&
        (intrinsic == nullptr || intrinsic->issuer == Unit::kThread)) {
      phase.product_instructions += std::exchange(instructions, 0);
    }
    Issued issued{.instructions = instructions};
    add_access(block, block->target, phase, issued);
    for (const Access& load : loads_of(*block)) add_access(block, load, phase, issued);

    const auto is_produced_in = [&](const LoopPtr& loop) {
      const auto& pipeline = std::get<Pipelined>(loop->mode);
      return pipeline.producer && std::ranges::count(pipeline.fills, block->id) != 0;
    };
    if (std::ranges::any_of(resources_.pipelines, is_produced_in)) {
      phase.producer_instructions += issued.instructions + issued.index_steps;
    } else {
      const bool is_hoisted = in_pipeline && issued.round_trips <= counts_.steps;
      phase.instructions += issued.instructions;
      phase.index_steps += issued.index_steps * (is_hoisted ? kHoistedShare : 1);
    }
    if (intrinsic == nullptr && !loads_ahead(program_.buffer(block->target.buffer))) {
      phase.round_trips += issued.round_trips;
    }
  }

  /// The result of a product of matrices, if the block takes that in at each step of the mainloop,
  /// as promotion and a group sum do.
  std::optional<BufferId> scaled_sums(const BlockSite& block) const {
    if (!block->combine || block.tile || counts_.is_phased) return std::nullopt;
    for (const BlockSite& source : producers_of(program_, *block)) {
      if (source.nest == block.nest && product_rank(*source) == 2 &&
          !feeds_reduction(*mainloop_, *source)) {
        return source->target.buffer;
      }
    }
    return std::nullopt;
  }

  /// As pair_halves is likely to.
  bool is_decoded_in_pairs(const Block& block) const {
    const auto is_shift = [](const Expr& part) {
      return part.as<Apply>() != nullptr && part.as<Apply>()->op == Op::kShiftRight;
    };
    return program_.buffer(block.target.buffer).scope == Scope::kRegister &&
           byte_size(block.value.type()) == 2 &&
           std::ranges::any_of(parts_of(block.value), is_shift);
  }

  /// The tensor map that the block's intrinsic uses, if any.
  static const Mapped* map_of(const BlockSite& block) {
    if (!block.tile || !block.tile->intrinsic) return nullptr;
    for (const OperandKind& kind : block.tile->intrinsic->operands) {
      if (const auto* map = std::get_if<Mapped>(&kind)) return map;
    }
    return nullptr;
  }

  /// Whether a loop's variable takes part in an access.
  static auto movers_of(const BlockSite& block, const Access& access) {
    return [indices = bindings_of(*block)(access.indices)](const Loop& loop) {
      return std::ranges::any_of(indices, [&](const Index& i) { return i.mentions(loop.var); });
    };
  }

  /// The cases but the last add only their tensors.
  void add_cases(const BlockSite& block) {
    add_block(with_last_case(block));
    for (const Access& load : loads_of(*block)) {
      if (program_.buffer(load.buffer).scope != Scope::kGlobal) continue;
      if (!first_users_.contains(load.buffer)) add_footprint(block, load, movers_of(block, load));
    }
  }

  static bool is_own(const Loop& loop) { return !std::holds_alternative<Multicast>(loop.mode); }

  void add_access(const BlockSite& block, const Access& access, Phase& phase, Issued& issued) {
    const Buffer& buffer = program_.buffer(access.buffer);
    if (buffer.scope == Scope::kRegister) return;
    const auto moves = movers_of(block, access);
    const auto element = static_cast<double>(byte_size(buffer.type));
    const bool is_global = buffer.scope == Scope::kGlobal;
    const bool writes = access.buffer == block->target.buffer;
    const double bytes =
        element * iterations(block, [&](const Loop& loop) { return moves(loop) && is_own(loop); });
    if (is_global) add_footprint(block, access, moves);
    if (is_global && map_of(block) != nullptr) {
      add_boxes(block, access, bytes, phase);
      return;
    }
    const bool is_source = is_global && !writes && is_in_epilogue(block);
    if (is_source) add_source(block, access, phase);
    if (is_source && block.tile) {
      phase.fetched_bytes += bytes;
    } else if (is_global) {
      (writes ? phase.stored_bytes : phase.loaded_bytes) += bytes;
    }
    if (buffer.scope == Scope::kCluster && !writes) phase.remote_bytes += bytes;

    const Intrinsic* intrinsic = block.tile ? block.tile->intrinsic.get() : nullptr;
    if (intrinsic != nullptr && (map_of(block) != nullptr || intrinsic->issuer != Unit::kThread)) {
      const auto is_read = [&](const Loop& loop) {
        return !is_in_tile(block, loop) || moves(loop);
      };
      const bool is_warps = map_of(block) == nullptr && intrinsic->issuer == Unit::kWarp;
      (is_global  ? phase.global_passes
       : is_warps ? phase.warp_passes
                  : phase.tile_passes) += element * iterations(block, is_read) / kBytesPerPass;
      return;
    }
    add_requests(block, access, bytes, moves, phase, issued);
  }

  /// Whether the block follows a pipelined loop, and its cluster adds no partial sums.
  bool is_in_epilogue(const BlockSite& block) const {
    return mainloop_ && !block.is_under(mainloop_->id) && resources_.later_cluster_loops.empty();
  }

  /// Loads pass neither the barriers between the chunks of an epilogue, nor stores that may alias
  /// them, as all may in a dependent launch.
  void add_source(const BlockSite& block, const Access& access, Phase& phase) const {
    phase.source_registers += kRegistersPerSource;
    const bool is_vector = iterations(block, std::not_fn(movers_of(block, access))) > 1;
    if (block.tile || is_vector) return;
    double chunks = 1;
    double elements = 1;
    int64_t threads = resources_.threads.consumers;
    for (const LoopPtr& loop : block.loops) {
      if (const std::optional<Unit> unit = unit_within_cta(*loop)) {
        threads = threads_in(*unit);
      } else if (!spans_ctas(*loop)) {
        elements *= value_of(loop->extent);
      }
      if (loop->body.size() > 1) chunks = elements;
    }
    const WarpAccess warp =
        warp_access(program_, block, access, [this](const Var& size) { return size_of(size); });
    const double loads = elements / (warp.width * static_cast<double>(threads));
    const bool is_serial = program_.buffer(block->target.buffer).scope == Scope::kGlobal &&
                           (program_.dependent_launch || program_.buffer(access.buffer).may_alias);
    const double in_flight = is_serial ? warp.waste : kLoadsInFlight;
    phase.tile_trips = std::max({phase.tile_trips, chunks, loads / in_flight});
  }

  /// A row that does not start on a line touches one more, and is moved in whole sectors.
  void add_boxes(const BlockSite& block, const Access& access, double bytes, Phase& phase) {
    const Buffer& buffer = program_.buffer(access.buffer);
    const int64_t element = byte_size(buffer.type);
    const auto row = static_cast<int64_t>(value_of(block.loops.back()->extent)) * element;
    int64_t alignment = row;
    for (const Stride& stride : strides_of(buffer)) {
      int64_t pitch = stride.factor;
      for (const Index& size : stride.sizes) pitch *= static_cast<int64_t>(value_of(size));
      if (pitch > 1) alignment = std::gcd(alignment, pitch * element);
    }
    const auto touched = [&](int64_t unit) {
      return bytes / static_cast<double>(row) *
             static_cast<double>(row + unit - std::gcd(alignment, unit));
    };
    const bool writes = access.buffer == block->target.buffer;
    (writes ? phase.mapped_stored_bytes : phase.loaded_bytes) += touched(kSectorBytes);
    (map_of(block)->im2col ? phase.gathered_lines : phase.box_lines) +=
        touched(kLineBytes) / kLineBytes;
    const auto lines = static_cast<double>(ceil_div(row, kLineBytes));
    phase.extra_lines +=
        std::max(0.0, touched(kLineBytes) / kLineBytes - bytes / static_cast<double>(row) * lines);
    phase.received_bytes += bytes * (iterations(block, std::not_fn(is_own)) - 1);
    phase.boxes += iterations(block, [&](const Loop& loop) {
      return !is_in_tile(block, loop) && !unit_of(loop) && is_own(loop);
    });
    if (!writes && !map_of(block)->im2col)
      add_outside_rows(block, access, bytes / static_cast<double>(row));
  }

  /// A tensor map fills rows that lie beyond the tensor with zeros, far more slowly than it loads.
  /// The tiles at a ragged edge have such rows in every step, unless lowering can leave them out.
  void add_outside_rows(const BlockSite& block, const Access& access, double rows) {
    const std::vector<Index> indices = bindings_of(*block)(access.indices);
    const auto last_value = [&](const Var& var) {
      const auto loop = std::ranges::find(block.loops, var, &Loop::var);
      return loop == block.loops.end() ? size_of(var) : std::llround(value_of((*loop)->extent)) - 1;
    };
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const auto moves = [&](const Loop& loop) { return indices[axis].mentions(loop.var); };
      if (moves(*block.loops.back()) || std::ranges::any_of(block.loops, [&](const LoopPtr& loop) {
            return mainloop_ && contains(mainloop_, loop->id) && loop->body.size() > 1 &&
                   !spans_ctas(*loop) && moves(*loop);
          }))
        continue;
      const double beyond = static_cast<double>(evaluate(indices[axis], last_value)) + 1 -
                            value_of(program_.buffer(access.buffer).shape[axis]);
      const auto is_loose = [&](const Iterator& iterator) {
        return access.indices[axis].mentions(iterator.var) &&
               used_extent(program_, *block, iterator);
      };
      if (beyond <= 0 || std::ranges::any_of(block->iterators, is_loose)) continue;
      const double span =
          iterations(block, [&](const Loop& loop) { return moves(loop) && is_own(loop); });
      double edge_tiles = counts_.tiles / counts_.workers;
      for (const LoopPtr& loop : resources_.grid_loops) {
        if (moves(*loop)) edge_tiles /= std::max(extent_of(*loop), 1.0);
      }
      counts_.outside_rows += std::ceil(edge_tiles) * rows * std::min(1.0, beyond / span);
    }
  }

  void add_requests(const BlockSite& block, const Access& access, double bytes,
                    const std::function<bool(const Loop&)>& moves, Phase& phase,
                    Issued& issued) const {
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
    if (program_.buffer(access.buffer).scope != Scope::kGlobal) {
      phase.shared_passes += requests * warp.passes;
      issued.instructions += requests;
      // With no loop around it, none of an address's arithmetic is shared.
      if (!mainloop_) issued.index_steps += requests * warp.index_work;
      return;
    }
    phase.global_passes += requests * warp.passes;
    issued.instructions += 2 * requests;
    issued.index_steps += requests * warp.index_work;
    if (access.buffer == block->target.buffer) {
      phase.stored_bytes += bytes * (warp.waste - 1);
      return;
    }
    const auto waits = [&](const Loop& loop) { return !is_straight(loop) && !unit_of(loop); };
    issued.round_trips = std::max(issued.round_trips, iterations(block, waits));
  }

  void add_footprint(const BlockSite& block, const Access& access,
                     const std::function<bool(const Loop&)>& moves) {
    const auto [first, is_new] = first_users_.emplace(access.buffer, block->id);
    if (!is_new && first->second == block->id) return;
    const Buffer& buffer = program_.buffer(access.buffer);
    auto bytes = static_cast<double>(byte_size(buffer.type));
    for (const Index& extent : buffer.shape) bytes *= value_of(extent);
    if (const std::optional<double> gathered = most_gathered(program_, access)) {
      bytes = std::min(bytes, *gathered * static_cast<double>(byte_size(buffer.type)));
    }
    if (access.buffer == block->target.buffer) {
      counts_.written_bytes += bytes;
      return;
    }
    if (!is_new) {
      counts_.reread_bytes += bytes;
      return;
    }
    double in_wave = share_in_wave(moves);
    if (grouped_ && is_picked_by_group(access)) {
      const auto is_tiles = [&](const Loop& loop) { return loop.id == grouped_->loop->id; };
      const double share = share_in_wave(is_tiles);
      bytes *= grouped_->used_groups / grouped_->groups;
      in_wave *=
          grouped_->groups_in(share * extent_of(*grouped_->loop)) / grouped_->used_groups / share;
    }
    counts_.read_bytes += bytes;
    counts_.wave_bytes += bytes * in_wave;
    if (buffer.role == BufferRole::kTemporary && !buffer.is_constant)
      counts_.workspace_bytes += bytes;
  }

  /// The share of a buffer that the CTAs which run together read.
  double share_in_wave(const std::function<bool(const Loop&)>& moves) const {
    std::vector<LoopPtr> order = resources_.grid_loops;
    double left = counts_.workers;
    double distinct = 1;
    double band = 1;
    if (resources_.distribution && order.size() >= 2) {
      const Loop& banded = *order.end()[-2];
      band = std::clamp(extent_of(banded), 1.0, static_cast<double>(resources_.distribution->band));
      distinct = moves(banded) ? band : 1;
      left = std::ceil(left / band);
    }
    for (size_t i = order.size(); i-- > 0;) {
      const double extent = extent_of(*order[i]) / (i + 2 == order.size() ? band : 1);
      const double taken = std::clamp(extent, 1.0, std::max(left, 1.0));
      if (moves(*order[i])) distinct *= taken;
      left = std::ceil(left / taken);
    }
    for (const LoopPtr& loop : order) {
      if (moves(*loop)) distinct /= std::max(extent_of(*loop), 1.0);
    }
    return std::min(distinct, 1.0);
  }

  const Program& program_;
  const Resources& resources_;
  std::span<const int64_t> sizes_;
  LoopPtr mainloop_;
  /// Of each trimmed loop, over all the tiles.
  std::map<NodeId, double> mean_trips_;
  std::optional<BalancedCounts> balanced_;
  std::optional<GroupedTiles> grouped_;
  GpuCounts counts_;
  std::map<BufferId, NodeId> first_users_;
};

}  // namespace

GpuCounts gpu_counts_of(const Program& program, size_t nest, const Resources& resources,
                        const Target& target, std::span<const int64_t> sizes) {
  return GpuCounter(program, resources, sizes).count(nest, target);
}

}  // namespace tilewright
