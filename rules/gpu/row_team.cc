#include "rules/gpu/row_team.h"

#include <algorithm>

#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "schedule/queries.h"

namespace tilewright {

BlockRef factor_by_thread(Schedule& schedule, BlockRef partial, const RowTeam& team) {
  const int64_t last = std::ssize(site_of(schedule, partial)->iterators) - 1;
  schedule.split_iterator(partial, last, team.lanes);
  schedule.split_iterator(partial, last, team.threads);
  const BlockRef total = schedule.rfactor(schedule.get_loops(partial).end()[-2]);
  schedule.set_scope(partial, kResult, Scope::kRegister);
  return total;
}

void attach_partial_results(Schedule& schedule, BlockRef partial, LoopRef per_row,
                            const RowTeam& team) {
  schedule.compute_at(partial, per_row);
  LoopsByKind own = loops_by_kind(schedule, partial);
  std::ranges::stable_sort(own.spatial, {},
                           [&](LoopRef loop) { return extent_of(schedule, loop); });
  put_in_order(schedule, {own.spatial, own.reducing});
  const std::vector<LoopRef> steps = schedule.split(own.reducing.at(0), {kRest, team.unrolled});
  bind_steps(schedule, partial, {own.spatial.back(), steps[0], steps[1], own.reducing.at(1)}, team);
}

void attach_reduction(Schedule& schedule, BlockRef partial, LoopRef per_row, const RowTeam& team) {
  const BlockRef total = factor_by_thread(schedule, partial, team);
  schedule.compute_at(total, per_row);
  const LoopsByKind across = loops_by_kind(schedule, total);
  put_in_order(schedule, {across.spatial, across.reducing});
  schedule.bind(across.reducing.at(0), Unit::kThread);
  attach_partial_results(schedule, partial, per_row, team);
}

void bind_steps(Schedule& schedule, BlockRef block, const TeamLoops& loops, const RowTeam& team) {
  put_in_order(schedule, {{loops.threads, loops.rounds, loops.steps, loops.lanes}});
  schedule.bind(loops.threads, Unit::kThread);
  if (team.unrolled > 1) schedule.unroll(loops.steps);
  if (team.lanes > 1) vectorize_aligned(schedule, block, loops.lanes);
}

}  // namespace tilewright
