// The tile scheduler: how many persistent clusters take a kernel's tiles, in which order
// (rasterization), and whether they divide the K of the last ones among themselves (stream-K).

#include <algorithm>

#include "analysis/streaming.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/gpu/warpgroup/steps.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// Stream-K pays on an H100 where it saves the stages for rows of this many bytes. That holds for
/// any tile, since both a stage and the hand-over of its sums grow with its area.
constexpr int64_t kLeastStreamedBytes = 2048;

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

std::optional<Streamed> choose_stream_k(const State& s) {
  if (s.part_loop || !s.mainloop_is_whole || s.tile.granule != 0) return std::nullopt;
  const int64_t least = ceil_div(kLeastStreamedBytes, s.tile.k * byte_size(s.types[kM]));
  const int64_t count = count_tiles(s);
  const int64_t length = extent_of(s.schedule, s.mainloop);
  const auto cuts = [&](int64_t waves) {
    const Distributed distribution{most_workers(s), 1, Streamed{{}, waves, least}};
    return plan_stream(distribution, count, length).pooled.as_int() != 0;
  };
  if (cuts(1)) {
    const int64_t waves = sample_fitting(s.schedule, "streamed_waves", {0, 2, 1}, [&](int64_t n) {
      return n == 0 || (n <= count_waves(s) && cuts(n));
    });
    return waves == 0 ? std::nullopt : std::optional(Streamed{{}, waves, least});
  }
  // Tiles that fill their waves at the largest sizes leave nothing to measure there, but will not
  // fill them at all sizes of a range.
  const bool is_ranged =
      !std::ranges::all_of(s.tile_loops, [&](LoopRef loop) { return is_fixed(s.schedule, loop); });
  if (!is_ranged || 2 * count <= most_workers(s) || length < 2 * least) return std::nullopt;
  return Streamed{{}, 2, least};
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
  const std::optional<Streamed> stream = choose_stream_k(s);
  // The fewest workers that need no more waves leave the others' power and cache to them.
  const int64_t fewest = ceil_div(count_tiles(s), waves);
  const bool is_sparing = !stream && !is_balanced && waves > 1 && fewest < most_workers(s) &&
                          schedule.sample_branch("workers", {"all", "fewest"}) == 1;
  // Rasterization walks so many tiles along M before N steps, so that the tiles of one wave share
  // their operands in L2. In a single wave, all tiles run together anyway.
  const int64_t along_m = extent_of(schedule, s.tile_loops.end()[-2]);
  const int64_t along_n = extent_of(schedule, s.tile_loops.back());
  const int64_t raster = sample_fitting(schedule, "band", {8, 16, 4, 2, 1}, [&](int64_t n) {
    return n == 1 || (waves > 1 && along_n > 1 && n < 2 * along_m);
  });
  schedule.distribute(s.tile_loops, is_sparing ? fewest : most_workers(s), raster);
  if (stream) schedule.stream_k(s.mainloop, stream->waves, stream->least);
  if (is_balanced) schedule.balance(s.tile_loops.back(), s.tile.granule);
}

}  // namespace tilewright::warpgroup
