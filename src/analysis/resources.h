// What a kernel asks of the machine. Rules, the cost model and lowering all read this one account.
#pragma once

#include <optional>
#include <vector>

#include "analysis/allocation.h"
#include "analysis/balancing.h"
#include "ir/target.h"

namespace tilewright {

/// The registers of each thread, where a producer hands its spare ones to the consumers.
struct RegisterBudget {
  int64_t at_launch = 0;
  int64_t producer = 0;
  int64_t consumer = 0;
};

/// The threads of a CTA. The consumers come first, and are all there is without a pipeline.
struct ThreadRoles {
  int64_t consumers = 0;
  int64_t producers = 0;
  /// Whether the producers copy with ordinary loads, rather than one of them issuing copies.
  bool plain_fills = false;

  int64_t total() const { return consumers + producers; }
  /// The most that each may have while `resident` such CTAs share a processor.
  RegisterBudget budget(int64_t resident) const;
};

/// What a thread needs for addresses, counters and temporaries, besides its register buffers.
inline constexpr int64_t kWorkingRegisters = 24;
/// ptxas wants one wgmma's sums, and this many more, within the registers at launch.
inline constexpr int64_t kInstructionRegisters = 26;
/// The bytes of a ring's two barriers, for each slot.
inline constexpr int64_t kBarrierBytesPerSlot = 16;

/// The bytes of the barriers by which up to 8 warpgroups take turns at a ring.
inline constexpr int64_t kTurnBarrierBytes = 64;
/// The shared bytes through which the warps of a CTA combine one reduction.
inline constexpr int64_t kExchangeBytes = 128;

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
  /// The loop that the distribution streams, if any.
  LoopPtr streamed;
  /// That of the distributed loop which is balanced, if any.
  std::optional<Balance> balance;
  int64_t cluster = 1;
  /// The most clusters that any sizes give work to, and the most that are launched.
  int64_t max_tiles = 1;
  int64_t max_workers = 1;

  LoopPtr pipelined;
  /// A warpgroup loop around it: each warpgroup then has slots of its own, in turn.
  LoopPtr turn_loop;
  ThreadRoles threads;
  std::vector<Allocation> allocations;
  int64_t shared_bytes = 0;
  /// An estimate, for each consumer.
  int64_t registers = 0;
  /// What the widest instruction needs each thread to have from the start.
  int64_t registers_at_launch = 0;

  /// How many CTAs fit on one processor, up to as many as the grid has for it.
  int64_t resident_ctas(const Target& target) const;
  /// As Pipelined::prefetched; 0 without a pipeline.
  int64_t prefetched_steps() const;
};

/// Those of the top-level nest `nest`. Throws ScheduleError if its loops describe no one launch.
Resources resources_of(const Program& program, size_t nest);

/// Throws ScheduleError, with the value, for a limit of the target that is broken.
void check_limits(const Resources& resources, const Target& target);

}  // namespace tilewright
