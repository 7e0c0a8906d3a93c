// The tile scheduler: how many persistent clusters take a kernel's tiles, and in which order
// (rasterization). It offers no stream-K, which on an H100 beats the best whole tiles nowhere.

#include "rules/common/decisions.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// The clusters that the card runs at once.
int64_t most_workers(const State& s) {
  const int64_t ctas = s.cluster[kM] * s.cluster[kN];
  return s.target().processors_for(ctas) * s.tile.ctas_per_sm / ctas;
}

int64_t count_tiles(const State& s) {
  int64_t tiles = 1;
  for (const LoopRef loop : s.tile_loops) tiles = checked_mul(tiles, extent_of(s.schedule, loop));
  return tiles;
}

}  // namespace

int64_t count_waves(const State& s) { return ceil_div(count_tiles(s), most_workers(s)); }

void schedule_tiles(State& s) {
  Schedule& schedule = s.schedule;
  if (s.splits_in_cluster) {
    // There is a cluster for every tile, so none needs to be persistent.
    for (const LoopRef loop : s.tile_loops) schedule.bind(loop, Unit::kGrid);
    return;
  }
  const int64_t waves = count_waves(s);
  const bool is_balanced = s.tile.granule != 0;
  // The fewest workers that need no more waves leave the others' power and cache to them.
  const int64_t fewest = ceil_div(count_tiles(s), waves);
  const bool is_sparing = !is_balanced && waves > 1 && fewest < most_workers(s) &&
                          schedule.sample_branch("workers", {"all", "fewest"}) == 1;
  // Rasterization walks so many tiles along M before N steps, so that the tiles of one wave share
  // their operands in L2. In a single wave, all tiles run together anyway.
  const int64_t along_m = s.tile_loops.size() < 2 ? 0 : extent_of(schedule, s.tile_loops.end()[-2]);
  const int64_t along_n = extent_of(schedule, s.tile_loops.back());
  const int64_t raster = sample_fitting(schedule, "band", {8, 16, 4, 2, 1}, [&](int64_t n) {
    return n == 1 || (waves > 1 && along_n > 1 && n < 2 * along_m);
  });
  schedule.distribute(s.tile_loops, is_sparing ? fewest : most_workers(s), raster);
  if (is_balanced) schedule.balance(s.tile_loops.back(), s.tile.granule);
}

}  // namespace tilewright::warpgroup
