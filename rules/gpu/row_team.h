// A team of threads that shares the terms of each result of a reduction:
//
//   for threads, rounds, steps, lanes:  reduce into a partial result of each thread
//   for threads:                        combine those
#pragma once

#include "tilewright/schedule.h"

namespace tilewright {

/// A round of the team covers `unrolled` steps, in which each thread takes `lanes` neighbours.
struct RowTeam {
  std::int64_t threads = 0;
  std::int64_t unrolled = 0;
  std::int64_t lanes = 0;
};

/// Takes a reduction that `pad_to_whole_steps` has padded to whole rounds, and leaves it each
/// thread's partial result. Returns the block that combines those.
BlockRef factor_by_thread(Schedule& schedule, BlockRef partial, const RowTeam& team);
/// Once that block is under `per_row`: has the team compute the partial results there.
void attach_partial_results(Schedule& schedule, BlockRef partial, LoopRef per_row,
                            const RowTeam& team);
/// Both steps, for a result that is read under `per_row`.
void attach_reduction(Schedule& schedule, BlockRef partial, LoopRef per_row, const RowTeam& team);

struct TeamLoops {
  LoopRef threads{};
  LoopRef rounds{};
  LoopRef steps{};
  LoopRef lanes{};
};
/// Puts a block's loops in that order, and gives each its mode.
void bind_steps(Schedule& schedule, BlockRef block, const TeamLoops& loops, const RowTeam& team);

}  // namespace tilewright
