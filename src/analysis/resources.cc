#include "analysis/resources.h"

#include <algorithm>

#include "analysis/cluster_reduction.h"
#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "analysis/register_pressure.h"
#include "analysis/stream_k.h"
#include "ir/intrinsic.h"

namespace tilewright {
namespace {

/// Registers are handed out in steps of this many for each thread.
constexpr int64_t kRegisterStep = 8;
/// An SM's registers are split evenly among this many warp schedulers, and so are a CTA's warps.
constexpr int64_t kSchedulers = 4;
constexpr int64_t kLeanProducerRegisters = 32;
constexpr int64_t kIssuingProducerRegisters = 40;
constexpr int64_t kCopyingProducerRegisters = 72;

bool is_cluster_loop(const Stmt& stmt) {
  const auto* loop = std::get_if<LoopPtr>(&stmt);
  return loop != nullptr && unit_of(**loop) == Unit::kCluster;
}

void add_cta_loop(const Program& program, Resources& resources, const LoopPtr& loop,
                  const Position& position) {
  const bool exchanges = !position.loops.empty() && unit_of(*loop) == Unit::kCluster &&
                         !exchanging_loops(program, *position.loops.back()).empty();
  const bool is_sibling =
      exchanges || (!position.loops.empty() && position.loops.back()->body.size() > 1 &&
                    std::ranges::all_of(position.loops.back()->body, is_cluster_loop));
  for (const LoopPtr& outer : position.loops) {
    const bool holds_more =
        outer->body.size() != 1 && !(is_sibling && outer == position.loops.back());
    if (holds_more || unit_within_cta(*outer)) {
      refuse("loop {} spans CTAs, so it must hold the whole kernel", loop->var.name());
    }
  }
  if (is_sibling &&
      id_of(*std::ranges::find_if(position.loops.back()->body, is_cluster_loop)) != loop->id) {
    if ((!exchanges && resources.cluster_loops.size() != 1) ||
        resources.cluster_loops.back()->extent != loop->extent) {
      refuse("sibling loops on the cluster must each span all of it");
    }
    if (!exchanges) resources.later_cluster_loops.push_back(loop);
    return;
  }
  if (unit_of(*loop) == Unit::kCluster) {
    resources.cluster_loops.push_back(loop);
    resources.cluster = checked_mul(resources.cluster, loop->var.range().count());
    return;
  }
  const auto* distributed = std::get_if<Distributed>(&loop->mode);
  if (!resources.grid_loops.empty()) {
    const bool adjacent = position.loops.back() == resources.grid_loops.back();
    if ((distributed != nullptr) != resources.distribution.has_value() ||
        (distributed != nullptr && !adjacent)) {
      refuse("a kernel has grid loops, or else one run of distributed loops");
    }
  }
  if (distributed != nullptr) resources.distribution = *distributed;
  resources.grid_loops.push_back(loop);
  int64_t most = loop->extent.range().max;
  if (distributed != nullptr && distributed->granule != 0) {
    most = resources.balance.emplace(balance_of(program, {position, loop})).most_tiles();
  }
  resources.max_tiles = checked_mul(resources.max_tiles, most);
}

/// The threads that the bound loops and the intrinsic around a block call for.
int64_t threads_for(const Position& block, const std::vector<LoopPtr>& loops) {
  for (const LoopPtr& loop : loops) {
    if (const auto unit = unit_within_cta(*loop)) {
      return checked_mul(loop->var.range().count(), threads_in(*unit));
    }
  }
  return block.tile && block.tile->intrinsic ? threads_in(block.tile->intrinsic->issuer) : 1;
}

const Pipelined& pipeline_of(const LoopPtr& loop) { return std::get<Pipelined>(loop->mode); }

void add_pipeline(Resources& resources, const LoopPtr& loop, const Position& position) {
  const auto team = std::ranges::find_if(
      position.loops, [](const LoopPtr& outer) { return unit_within_cta(*outer).has_value(); });
  if (team != position.loops.end()) resources.ping_pong_loop = *team;
  const Pipelined& own = pipeline_of(resources.pipelines.emplace_back(loop));
  if (own.producer) resources.shared_bytes += kBarrierBytesPerSlot * own.depth;
  if (resources.pipelines.size() == 1) return;
  const Pipelined& first = pipeline_of(resources.pipelines.front());
  if (!own.producer || own.producer != first.producer) {
    refuse("a kernel has at most one pipelined loop, unless one producer fills them all");
  }
  if (resources.ping_pong_loop) refuse("warpgroups take turns only at a kernel's one pipeline");
  if (own.prefetched != 0) refuse("the first of several pipelines sets the prefetches of all");
}

void add_block(Resources& resources, const Block& block, const Position& position) {
  ThreadRoles& threads = resources.threads;
  const auto filled = std::ranges::find_if(resources.pipelines, [&](const LoopPtr& loop) {
    return std::ranges::count(pipeline_of(loop).fills, block.id) != 0;
  });
  if (filled == resources.pipelines.end() || !pipeline_of(*filled).producer) {
    threads.consumers = std::max(threads.consumers, threads_for(position, position.loops));
    return;
  }
  threads.producers = threads_in(*pipeline_of(*filled).producer);
  const int64_t fillers = threads_for(position, position.loops_inside((*filled)->id));
  threads.plain_fills = threads.plain_fills || !position.tile || fillers > 1;
  if (fillers > threads.producers) {
    refuse("block {} is bound to {} threads, but the producer has {}", block.name, fillers,
           threads.producers);
  }
}

/// For the reductions across its cluster, once its threads and its allocations are known.
int64_t exchanged_bytes(const Program& program, const Resources& resources) {
  if (resources.cluster_loops.empty()) return 0;
  const LoopSite first = locate<Loop>(program, resources.cluster_loops.back()->id);
  if (first.loops.empty()) return 0;
  std::vector<int64_t> results;
  for (const LoopPtr& loop : exchanging_loops(program, *first.loops.back())) {
    const BlockPtr block = reduction_across_ctas(program, *loop);
    if (!block) continue;
    const auto sums =
        std::ranges::find(resources.allocations, block->target.buffer, &Allocation::buffer);
    results.push_back(volume_of(sums->region));
  }
  if (results.empty()) return 0;
  int64_t bytes = resources.threads.consumers / kWarpThreads * kExchangeBarrierBytesPerWarp;
  for (const int64_t count : results) {
    bytes += exchange_bytes(count, first->var.range().count(), std::ssize(results));
  }
  return bytes;
}

int64_t registers_at_launch(const Position& block) {
  if (!block.tile || !block.tile->intrinsic) return 0;
  const Intrinsic& intrinsic = *block.tile->intrinsic;
  if (intrinsic.completion != Completion::kMmaGroup) return 0;
  return std::get<Fragment>(intrinsic.operands.front()).registers() + kInstructionRegisters;
}

}  // namespace

BlockPtr reduction_across_threads(const Loop& loop) {
  const auto* block = loop.body.size() == 1 ? std::get_if<BlockPtr>(loop.body.data()) : nullptr;
  const bool reduces = block != nullptr && loop.extent != 1 && feeds_reduction(loop, **block);
  return reduces && unit_of(loop) == Unit::kThread ? *block : nullptr;
}

bool may_skip_init(const BlockSite& block) {
  // An all-reduce runs, and stores the initial value, even if no thread has a term.
  const auto is_across_threads = [&](const Iterator& iterator) {
    return !block.loops.empty() && reduction_across_threads(*block.loops.back()) &&
           iterator.binding == block.loops.back()->var;
  };
  return block->init && std::ranges::any_of(block->iterators, [&](const Iterator& iterator) {
           return iterator.reduces && iterator.extent.range().min < 1 &&
                  !is_across_threads(iterator);
         });
}

RegisterBudget ThreadRoles::budget(int64_t resident) const {
  const int64_t warps = ceil_div(resident * ceil_div(total(), kWarpThreads), kSchedulers);
  const int64_t share = Target::kRegistersPerProcessor / (kSchedulers * warps * kWarpThreads);
  const int64_t even = std::min(share / kRegisterStep * kRegisterStep, Target::kRegistersPerThread);
  const int64_t issuing = is_lean ? kLeanProducerRegisters : kIssuingProducerRegisters;
  const int64_t kept = plain_fills ? kCopyingProducerRegisters : issuing;
  // setmaxnreg works on whole warpgroups only.
  if (producers != kWarpgroupThreads || even <= kept || even == Target::kRegistersPerThread) {
    return {even, even, even};
  }
  const int64_t rest = (even * total() - kept * producers) / consumers;
  const int64_t consumer =
      std::min(rest, Target::kRegistersPerThread) / kRegisterStep * kRegisterStep;
  // A lean producer takes back what the consumers cannot use.
  const int64_t left = (even * total() - consumer * consumers) / producers;
  return {even, is_lean ? std::clamp(left, kept, std::max(kept, kIssuingProducerRegisters)) : kept,
          consumer};
}

int64_t Resources::resident_ctas(const Target& target) const {
  int64_t resident = std::min({
      ceil_div(max_workers * cluster, target.processors),
      target.threads_per_processor / threads.total(),
      target.shared_bytes_per_processor /
          std::max<int64_t>(shared_bytes + target.reserved_shared_bytes(), 1),
  });
  const auto has_registers = [&](const RegisterBudget& budget) {
    return registers <= budget.consumer && registers_at_launch <= budget.at_launch;
  };
  while (resident > 1 && !has_registers(threads.budget(resident))) --resident;
  return std::max<int64_t>(resident, 1);
}

int64_t Resources::prefetched_steps() const {
  return pipelines.empty() ? 0 : pipeline_of(pipelines.front()).prefetched;
}

Resources resources_of(const Program& program, size_t nest) {
  Resources resources;
  walk_nest(program, nest, [&](const Stmt& stmt, const Position& position) {
    if (const auto* block = std::get_if<BlockPtr>(&stmt)) {
      add_block(resources, **block, position);
      resources.registers_at_launch =
          std::max(resources.registers_at_launch, registers_at_launch(position));
    }
    const auto* loop = std::get_if<LoopPtr>(&stmt);
    if (loop == nullptr) return;
    if (reduction_across_threads(**loop)) resources.shared_bytes += kAllReduceBytes;
    if (spans_ctas(**loop)) add_cta_loop(program, resources, *loop, position);
    if (std::holds_alternative<Pipelined>((*loop)->mode)) add_pipeline(resources, *loop, position);
    if (const auto* overlap = std::get_if<Overlapped>(&(*loop)->mode);
        overlap != nullptr && overlap->takes_turns) {
      resources.shared_bytes += kTurnBarrierBytes;
    }
  });
  resources.max_workers = resources.distribution
                              ? std::min(resources.distribution->workers, resources.max_tiles)
                              : resources.max_tiles;
  if (resources.distribution && resources.distribution->stream) {
    if (resources.pipelines.size() > 1) refuse("a streamed kernel has at most one pipeline");
    resources.streamed = locate<Loop>(program, resources.distribution->stream->loop).node;
    resources.max_workers = resources.distribution->workers;
    resources.shared_bytes += kStreamSharedBytes;
  }
  // A producer warpgroup starts at a multiple of its own size.
  ThreadRoles& threads = resources.threads;
  threads.is_lean = resources.pipelines.size() > 1;
  threads.consumers = round_up(threads.consumers, std::max(kWarpThreads, threads.producers));

  resources.allocations = allocations_of(program, nest);
  resources.registers = kWorkingRegisters + registers_in_use(program, nest, resources);
  for (const Allocation& allocation : resources.allocations) {
    const Buffer& buffer = program.buffer(allocation.buffer);
    if (is_shared_memory(buffer.scope))
      resources.shared_bytes += footprint_of(buffer, allocation).bytes();
  }
  if (resources.ping_pong_loop) resources.shared_bytes += kTurnBarrierBytes;
  resources.shared_bytes += exchanged_bytes(program, resources);
  return resources;
}

void check_limits(const Resources& resources, const Target& target) {
  const auto check = [&](int64_t value, int64_t limit, std::string_view what) {
    if (value > limit) {
      refuse("the kernel needs {} {}, and {} has {}", value, what, target.arch_name(), limit);
    }
  };
  check(resources.threads.total(), Target::kThreadsPerCta, "threads in a CTA");
  check(resources.shared_bytes, target.shared_bytes_per_cta, "bytes of shared memory");
  check(resources.cluster, target.max_cluster, "CTAs in a cluster");
  check(checked_mul(resources.max_workers, resources.cluster), Target::kMaxGrid, "CTAs in a grid");
  check(resources.registers, resources.threads.budget(1).consumer, "registers in a thread");
  check(resources.registers_at_launch, resources.threads.budget(1).at_launch,
        "registers in a thread at its launch");
}

}  // namespace tilewright
