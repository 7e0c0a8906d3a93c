// Stream-K. Whole tiles leave workers idle in the last wave, so the tiles of the last waves are
// pooled: their steps form one list, of which each worker takes an equal run.
#pragma once

#include <vector>

#include "ir/kernel_expr.h"
#include "ir/tree.h"

namespace tilewright {

/// The shared bytes through which up to 8 teams learn how many pieces of their tiles are done.
inline constexpr int64_t kStreamSharedBytes = 64;

/// The reductions that a streamed loop carries from one step to the next. Throws ScheduleError if
/// the loop cannot be cut into pieces that different workers run.
std::vector<BlockSite> streamed_sums(const Program& program, const LoopSite& loop);

/// In plain arithmetic, which the host can evaluate, and which folds where the sizes are known.
struct StreamPlan {
  /// The tiles at the end of the list that are pooled; none where that would save too little.
  kir::Expr pooled;
  /// The steps of each worker's run. The last runs may be shorter, or empty.
  kir::Expr run;
};

/// For a streamed distribution of so many `tiles`, of so many `steps` each.
StreamPlan plan_stream(const Distributed& distribution, const kir::Expr& tiles,
                       const kir::Expr& steps);

/// How many workers to launch for that plan: at least all those that have work.
kir::Expr stream_workers(const Distributed& distribution, const kir::Expr& tiles,
                         const kir::Expr& steps);

}  // namespace tilewright
