// The schedule that every candidate is checked against. It takes no decision, fuses nothing, and
// shares no rule with the candidates.

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/resources.h"
#include "rules/common/loops.h"
#include "rules/rules.h"
#include "schedule/queries.h"
#include "tilewright/queries.h"

namespace tilewright {
namespace {

/// On a GPU, binds the tiles to the grid and the last loop to threads. On a CPU, has the cores
/// share the longest of the tile loops.
void spread_plainly(Schedule& schedule, const std::vector<LoopRef>& tiles, LoopRef threads) {
  if (state_of(schedule).target.is_cpu()) {
    schedule.parallel(
        std::ranges::max(tiles, {}, [&](LoopRef loop) { return describe(schedule, loop).extent; }));
    return;
  }
  for (const LoopRef loop : tiles) schedule.bind(loop, Unit::kGrid);
  schedule.bind(threads, Unit::kThread);
}

/// Gives each thread one result. Returns the thread loop.
LoopRef bind_points(Schedule& schedule, const LoopsByKind& loops) {
  constexpr int64_t kThreads = 256;
  const std::vector<LoopRef> parts = fuse_and_split(schedule, loops.spatial, {kThreads});
  spread_plainly(schedule, {parts.begin(), parts.end() - 1}, parts.back());
  return parts.back();
}

/// Gives each thread a square of results, so that what it loads serves a row or a column of them.
LoopRef bind_squares(Schedule& schedule, const LoopsByKind& loops) {
  constexpr int64_t kThreadsPerSide = 16;
  constexpr int64_t kSide = 4;
  constexpr int64_t kUnrolledTerms = 8;
  const auto last_two = loops.spatial.end() - 2;
  const std::vector<LoopRef> i = schedule.split(last_two[0], {kRest, kThreadsPerSide, kSide});
  const std::vector<LoopRef> j = schedule.split(last_two[1], {kRest, kThreadsPerSide, kSide});
  const std::vector<LoopRef> k = schedule.split(loops.reducing.back(), {kRest, kUnrolledTerms});

  std::vector<LoopRef> grid(loops.spatial.begin(), last_two);
  grid.insert(grid.end(), {i[0], j[0]});
  put_in_order(schedule, {grid,
                          {i[1], j[1]},
                          {loops.reducing.begin(), loops.reducing.end() - 1},
                          {k[0], k[1], i[2], j[2]}});
  const LoopRef threads = schedule.fuse({i[1], j[1]});
  spread_plainly(schedule, grid, threads);
  // A C compiler would take longer over the copies than they save.
  if (!state_of(schedule).target.is_cpu()) schedule.unroll(k[1]);
  return threads;
}

void bind_plainly(Schedule& schedule, BlockRef block) {
  const BlockSite site = site_of(schedule, block);
  const LoopsByKind loops = loops_by_kind(schedule, block);
  // With no bound loop, lowering leaves a block to one thread.
  if (loops.spatial.empty()) return;
  if (!site->combine) {
    bind_points(schedule, loops);
    return;
  }
  const BlockRef store = schedule.cache_write(block, Scope::kRegister);
  const bool reuses = factors_of(*site) && loops.spatial.size() >= 2;
  schedule.reverse_compute_at(
      store, reuses ? bind_squares(schedule, loops) : bind_points(schedule, loops));
}

/// A sum over a range that has 0 still stores its initial value. A CPU is also spared a test at
/// each term.
void split_off_init(Schedule& schedule, const BlockSite& block) {
  const auto outermost = std::ranges::find_if(
      block.loops, [&](const LoopPtr& loop) { return feeds_reduction(*loop, *block); });
  const bool is_wanted =
      may_skip_init(block) || (block->init && state_of(schedule).target.is_cpu());
  if (!is_wanted || outermost == block.loops.end()) return;
  const BlockRef handle = handle_of(schedule, block->id);
  schedule.decompose_reduction(handle, schedule.get_loops(handle)[outermost - block.loops.begin()]);
}

}  // namespace

Schedule reference_schedule(const Workload& workload, const Target& target) {
  Schedule schedule = make_schedule(workload, target);
  apply_rules(schedule, {bind_plainly});
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    split_off_init(schedule, block);
  }
  return schedule;
}

}  // namespace tilewright
