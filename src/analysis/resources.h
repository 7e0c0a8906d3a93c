// What a kernel asks of the machine. Rules, the cost model and lowering all read this one account.
#pragma once

#include <optional>
#include <vector>

#include "analysis/allocation.h"
#include "analysis/balancing.h"
#include "ir/target.h"

namespace tilewright {

/// The registers of each thread: at the launch, and after warp specialization has moved the
/// producer's spare ones to the consumers with setmaxnreg.
struct RegisterBudget {
  int64_t at_launch = 0;
  int64_t producer = 0;
  int64_t consumer = 0;
};

/// The threads of a CTA. The consumers come first. Only a warp-specialized kernel has producers.
struct ThreadRoles {
  int64_t consumers = 0;
  int64_t producers = 0;
  /// Whether the producers copy with ordinary loads, rather than one of them issuing TMA.
  bool plain_fills = false;
  /// Whether a producer that issues TMA keeps fewer registers than usual. The
  /// consumers of several pipelines hold the values of several products.
  bool is_lean = false;

  int64_t total() const { return consumers + producers; }
  /// The most registers that a thread may have at an occupancy of `resident` CTAs per SM.
  RegisterBudget budget(int64_t resident) const;
};

/// What a thread needs for addresses, counters and temporaries, besides its register buffers.
inline constexpr int64_t kWorkingRegisters = 24;
/// ptxas needs a thread's registers at launch to hold one wgmma's accumulators and this many more.
inline constexpr int64_t kInstructionRegisters = 26;
/// The bytes of the `full` and `empty` mbarriers of one stage of a pipeline.
inline constexpr int64_t kBarrierBytesPerSlot = 16;

/// The bytes of the mbarriers that order up to 8 warpgroups of a ping-pong kernel.
inline constexpr int64_t kTurnBarrierBytes = 64;
/// The shared bytes through which the warps of a CTA do one all-reduce.
inline constexpr int64_t kAllReduceBytes = 128;

/// The reduction that the loop holds, if the loop spreads its terms over threads; else null.
BlockPtr reduction_across_threads(const Loop& loop);

/// Whether the block, at some sizes, skips the first term of its reduction, where its init is
/// taken.
bool may_skip_init(const BlockSite& block);

struct Resources {
  /// The loops bound to the grid, or else the distributed ones; and those bound to the cluster.
  std::vector<LoopPtr> grid_loops;
  std::vector<LoopPtr> cluster_loops;
  /// The siblings that follow the one cluster loop, and run on the same CTAs.
  std::vector<LoopPtr> later_cluster_loops;
  std::optional<Distributed> distribution;
  /// The reduction loop that stream-K divides among the workers, if any.
  LoopPtr streamed;
  /// Set if one of the distributed loops has balanced tiles.
  std::optional<Balance> balance;
  int64_t cluster = 1;
  /// The most clusters that any sizes give work to, and the most that are launched.
  int64_t max_tiles = 1;
  int64_t max_workers = 1;

  /// The pipelined loops, each before those within it and after it. Several need a producer.
  std::vector<LoopPtr> pipelines;
  /// A warpgroup loop around the pipelined loop. Its warpgroups have a tile each, and take turns at
  /// the pipeline (ping-pong).
  LoopPtr ping_pong_loop;
  ThreadRoles threads;
  std::vector<Allocation> allocations;
  int64_t shared_bytes = 0;
  /// An estimate of the registers that each consumer thread needs.
  int64_t registers = 0;
  /// What the widest instruction needs each thread to have from the start.
  int64_t registers_at_launch = 0;

  /// The occupancy: how many CTAs fit on one SM, up to as many as the grid has for each.
  int64_t resident_ctas(const Target& target) const;
  /// As Pipelined::prefetched; 0 without a pipeline.
  int64_t prefetched_steps() const;
};

/// The resources of a top-level nest. Throws ScheduleError if its loops do not fit one launch.
Resources resources_of(const Program& program, size_t nest);

/// Throws ScheduleError, with the value, for a limit of the target that is broken.
void check_limits(const Resources& resources, const Target& target);

}  // namespace tilewright
