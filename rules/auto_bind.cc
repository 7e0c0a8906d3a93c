// Plain bindings to threads: for the reference run, and for blocks that no other rule takes.

#include <algorithm>

#include "analysis/contraction.h"
#include "rules/accumulator.h"
#include "rules/rule_list.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

struct LoopsByKind {
  std::vector<LoopRef> spatial;
  std::vector<LoopRef> reducing;
  /// How many of the last spatial loops can be fused: only the first of them may be dynamic.
  ptrdiff_t fusable = 0;
};

LoopsByKind sort_loops(Schedule& schedule, BlockRef block) {
  const std::vector<LoopRef> loops = schedule.get_loops(block);
  const BlockSite site = site_of(schedule, block);
  LoopsByKind sorted;
  for (size_t i = 0; i < loops.size(); ++i) {
    const Iterator& iterator = site->iterators[i];
    (iterator.reduces ? sorted.reducing : sorted.spatial).push_back(loops[i]);
    if (!iterator.reduces) sorted.fusable = iterator.extent.as_constant() ? sorted.fusable + 1 : 1;
  }
  return sorted;
}

std::vector<LoopRef> concatenate(std::initializer_list<std::vector<LoopRef>> lists) {
  std::vector<LoopRef> all;
  for (const std::vector<LoopRef>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Returns the thread loop.
LoopRef bind_points(Schedule& schedule, const LoopsByKind& loops) {
  const std::vector<LoopRef> order = concatenate({loops.spatial, loops.reducing});
  if (!std::ranges::is_sorted(order)) schedule.reorder(order);
  const auto tail = loops.spatial.end() - loops.fusable;
  const LoopRef points = loops.fusable == 1 ? *tail : schedule.fuse({tail, loops.spatial.end()});
  const int64_t threads = schedule.sample_categorical("threads", {256, 128, 64});
  const std::vector<LoopRef> parts = schedule.split(points, {kRest, threads});
  for (const LoopRef loop : concatenate({{loops.spatial.begin(), tail}, {parts[0]}})) {
    schedule.bind(loop, Unit::kGrid);
  }
  schedule.bind(parts[1], Unit::kThread);
  return parts[1];
}

/// Gives each thread a square of results, so that what it loads serves a row or a column of them.
LoopRef bind_squares(Schedule& schedule, const LoopsByKind& loops) {
  constexpr int64_t kThreadsPerSide = 16;
  const int64_t side = schedule.sample_categorical("thread_tile", {4, 2, 1});
  const int64_t terms = schedule.sample_categorical("unrolled_terms", {8, 4, 1});
  const auto last_two = loops.spatial.end() - 2;
  const std::vector<LoopRef> i = schedule.split(last_two[0], {kRest, kThreadsPerSide, side});
  const std::vector<LoopRef> j = schedule.split(last_two[1], {kRest, kThreadsPerSide, side});
  const std::vector<LoopRef> k = schedule.split(loops.reducing.back(), {kRest, terms});

  const std::vector<LoopRef> grid = concatenate({{loops.spatial.begin(), last_two}, {i[0], j[0]}});
  schedule.reorder(concatenate({grid,
                                {i[1], j[1]},
                                {loops.reducing.begin(), loops.reducing.end() - 1},
                                {k[0], k[1], i[2], j[2]}}));
  const LoopRef threads = schedule.fuse({i[1], j[1]});
  for (const LoopRef loop : grid) schedule.bind(loop, Unit::kGrid);
  schedule.bind(threads, Unit::kThread);
  schedule.unroll(k[1]);
  return threads;
}

bool has_spatial_loops(const Block& block) {
  return !std::ranges::all_of(block.iterators, &Iterator::reduces);
}

}  // namespace

Rule bind_reduction(bool fuses) {
  return [fuses](Schedule& schedule, BlockRef block) {
    const BlockSite site = site_of(schedule, block);
    if (!site->combine || !has_spatial_loops(*site)) return;
    const BlockRef finish = fuses ? accumulate_in_registers(schedule, block)
                                  : schedule.cache_write(block, Scope::kRegister);
    const LoopsByKind loops = sort_loops(schedule, block);
    const bool reuses = factors_of(*site) && loops.spatial.size() >= 2 && !loops.reducing.empty();
    schedule.reverse_compute_at(
        finish, reuses ? bind_squares(schedule, loops) : bind_points(schedule, loops));
  };
}

void auto_bind(Schedule& schedule, BlockRef block) {
  // With no bound loop, lowering leaves a block to one thread.
  if (has_spatial_loops(*site_of(schedule, block)))
    bind_points(schedule, sort_loops(schedule, block));
}

}  // namespace tilewright
