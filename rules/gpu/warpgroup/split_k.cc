// Split-K: where a product has too few tiles for the SMs, several CTAs share the K of each. Their
// partial sums meet in the workspace, for a later kernel, or in a cluster's shared memory:
//
//   for tiles:
//     for rank:  P[rank] = the sums over that part of K        in the CTA's own shared memory
//     for rank:  Y[its share of the tile] = f(P[0] + P[1] + ...)   always added in this order

#include <algorithm>

#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/group_sums.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

constexpr int64_t kSumBytes = 4;
constexpr int64_t kSumsInVector = 4;
/// Rows along M, or N, that are this much longer put the sums that a warp stores at once in
/// different banks.
constexpr MN<int64_t> kRowPadding{4, 8};

/// If K is this many times M + N, the partial sums cost so little that every SM should have a part.
constexpr int64_t kDeepProduct = 4;

/// Adds the most parts that fit, if the usual counts would leave over a tenth of the SMs idle.
void add_filling_count(SplitOptions& options) {
  const auto next = std::ranges::upper_bound(options.counts, options.most);
  if (next != options.counts.begin() && 10 * next[-1] < 9 * options.most) {
    options.counts.insert(next, options.most);
  }
}

}  // namespace

void choose_split_k(State& s) {
  const TileShape& tile = s.tile;
  if (dynamic_iterators(*s.site(), /*reduces=*/true) != 0 || s.products.size() > 1 ||
      tile.granule != 0 || tile.ping_pong > 1) {
    return;
  }
  const int64_t tiles = s.problem.batch * s.tiles_along(kM) * s.tiles_along(kN);
  const int64_t stages = s.problem.groups * s.problem.window * ceil_div(s.problem.k, tile.k);
  // All parts run in one wave, and each has two stages to overlap. Only a lone K can be padded to
  // equal parts, and decoding would pay for that at every element.
  SplitOptions options{
      .counts = {1, 2, 3, 4, 6, 8, 9, 12, 16, 32, 64, 128},
      .most = std::min(s.target().processors * tile.ctas_per_sm / tiles, stages / 2),
      .divides = s.problem.window == 1 && s.decoded.empty() ? 0 : stages};
  if (s.group_sum) {
    options = {.counts = group_part_counts(s), .most = options.most};
  } else if (s.problem.window == 1 &&
             s.problem.k >= kDeepProduct * (s.problem.extents[kM] + s.problem.extents[kN])) {
    add_filling_count(options);
  }
  s.split_k = choose_parts(s.schedule, "split", options);
  if (s.split_k == 1) return;

  const int64_t partial_bytes = round_up(
      (tile.m() + kRowPadding[kM]) * (tile.n + kRowPadding[kN]) * kSumBytes, kBoxAlignment);
  s.splits_in_cluster =
      s.split_k <= s.target().max_cluster &&
      partial_bytes + 2 * stage_bytes(s, tile.k) <= shared_budget(s.target(), tile.ctas_per_sm) &&
      s.schedule.sample_branch("split_through", {"cluster", "workspace"}) == 0;
}

void reduce_in_cluster(State& s) {
  Schedule& schedule = s.schedule;
  const TiledBlock& partial = *s.partial;
  const TiledBlock& combine = *s.combine;
  const size_t along = stored_along(schedule, s.epilogue);
  schedule.set_scope(partial.block, kResult, Scope::kCluster);
  if (along == kM) {
    const auto [m, n] = result_axes(schedule, partial);
    const size_t count = site_of(schedule, partial.block)->target.indices.size();
    schedule.transform_layout(partial.block, kResult, order_ending_in(count, {n, m}), 0);
  }
  schedule.storage_align(partial.block, kResult, kRowPadding[along]);
  spread_over_warpgroups(s, partial, *s.part_loop);

  // Threads take vectors in the order in which the result is stored.
  schedule.reverse_compute_at(combine.block, s.tile_loops.back());
  const std::vector<Iterator> iterators = site_of(schedule, combine.block)->iterators;
  std::vector<size_t> order{combine.axes[1 - along], combine.axes[along]};
  for (size_t i = 0; i < iterators.size(); ++i) {
    if (std::ranges::count(combine.axes, i) == 0) order.push_back(i);
  }
  const std::vector<LoopRef> loops = move_inward(schedule, combine.block, order);
  const std::vector<LoopRef> row = schedule.split(loops[order[1]], {kRest, kSumsInVector});
  const std::vector<LoopRef> shares =
      schedule.split(schedule.fuse({loops[order[0]], row[0]}),
                     {s.split_k, kRest, s.tile.warpgroups * kWarpgroupThreads});
  std::vector<LoopRef> inner{shares[2], shares[1]};
  for (size_t i = 2; i < order.size(); ++i) inner.push_back(loops[order[i]]);
  schedule.reorder(chain({inner, {row[1]}}));
  schedule.bind(shares[0], Unit::kCluster);
  schedule.bind(shares[2], Unit::kThread);
  schedule.unroll(loops[std::ranges::find_if(iterators, &Iterator::reduces) - iterators.begin()]);
  schedule.vectorize(row[1]);

  schedule.reverse_compute_at(s.epilogue.block, shares[1]);
  const size_t vector = s.epilogue.axes[along];
  schedule.vectorize(move_inward(schedule, s.epilogue.block, {vector})[vector]);
  assume_vector_alignment(schedule, s.epilogue.block, kSumsInVector);
}

}  // namespace tilewright::warpgroup
