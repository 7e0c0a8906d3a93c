#include "rules/split_k.h"

#include <algorithm>
#include <bit>

#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kSumBytes = 4;
constexpr int64_t kSumsInVector = 4;
/// Rows this much longer put the elements that a warp offers at once in different banks.
constexpr int64_t kRowPadding = 8;
constexpr int64_t kTransposedRowPadding = 4;

}  // namespace

int64_t partial_bytes(const TileChoice& tile) {
  return round_up((tile.rows() + kTransposedRowPadding) * (tile.width + kRowPadding) * kSumBytes,
                  128);
}

Split choose_split(Schedule& schedule, const TileChoice& tile, int64_t tiles, int64_t steps,
                   bool can_pad) {
  const Target& target = state_of(schedule).target;
  if (tile.turns > 1) return {};
  const int64_t room = target.processors * tile.resident / tiles;
  std::vector<int64_t> counts{1, 2, 3, 4, 6, 8, 9, 12, 16, 32, 64, 128};
  std::erase_if(counts, [&](int64_t parts) {
    return parts > 1 && (parts > room || steps < 2 * parts || (!can_pad && steps % parts != 0));
  });
  if (counts.size() == 1) return {};
  Split split{schedule.sample_categorical("split", counts)};
  if (split.parts == 1) return split;

  const int64_t needed = partial_bytes(tile) + 2 * tile.slot_bytes();
  const bool fits =
      split.parts <= target.max_cluster && needed <= shared_budget(target, tile.resident);
  split.in_cluster = fits && schedule.sample_branch("split_through", {"cluster", "workspace"}) == 0;
  return split;
}

void sum_in_cluster(Schedule& schedule, const ClusterSum& blocks, const TileChoice& tile,
                    LoopRef tile_loop, LoopRef rank) {
  const auto& [offer, combine, finish] = blocks;
  const bool is_transposed = stores_along_rows(schedule, finish);
  schedule.set_scope(offer.block, kResult, Scope::kCluster);
  if (is_transposed) {
    const TiledAxes axes = result_axes(schedule, offer);
    const size_t count = site_of(schedule, offer.block)->target.indices.size();
    schedule.transform_layout(offer.block, kResult,
                              order_ending_in(count, {axes.columns, axes.rows}), 0);
  }
  schedule.storage_align(offer.block, kResult, is_transposed ? kTransposedRowPadding : kRowPadding);
  spread_over_warpgroups(schedule, offer, tile, rank);

  // Threads take vectors in the order in which the result is stored.
  schedule.reverse_compute_at(combine.block, tile_loop);
  const std::vector<LoopRef> loops = own_loops(schedule, combine.block);
  const BlockSite site = site_of(schedule, combine.block);
  const auto parts = static_cast<size_t>(std::ranges::find_if(site->iterators, &Iterator::reduces) -
                                         site->iterators.begin());
  const size_t across = is_transposed ? combine.columns : combine.rows;
  const size_t along = is_transposed ? combine.rows : combine.columns;
  std::vector<size_t> order{across, along};
  for (size_t i = 0; i < loops.size(); ++i) {
    if (i != across && i != along) order.push_back(i);
  }
  move_inward(schedule, loops, order);
  const std::vector<LoopRef> row = schedule.split(loops[along], {kRest, kSumsInVector});
  const LoopRef vectors = schedule.fuse({loops[across], row[0]});
  const std::vector<LoopRef> shares = schedule.split(
      vectors, {extent_of(schedule, rank), kRest, tile.warpgroups * kWarpgroupThreads});
  std::vector<LoopRef> inner{shares[2], shares[1]};
  for (size_t i = 2; i < order.size(); ++i) inner.push_back(loops[order[i]]);
  inner.push_back(row[1]);
  schedule.reorder(inner);
  schedule.bind(shares[0], Unit::kCluster);
  schedule.bind(shares[2], Unit::kThread);
  schedule.unroll(loops[parts]);
  schedule.vectorize(row[1]);

  schedule.reverse_compute_at(finish.block, shares[1]);
  const std::vector<LoopRef> results = own_loops(schedule, finish.block);
  const size_t vector = is_transposed ? finish.rows : finish.columns;
  move_inward(schedule, results, {vector});
  schedule.vectorize(results[vector]);
  assume_vector_alignment(schedule, finish.block, kSumsInVector);
}

}  // namespace tilewright
