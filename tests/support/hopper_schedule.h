// A Hopper matmul scheduled by hand: a 128 x 256 x 64 tile, two consumer warpgroups, a ring of four
// slots, clusters of two that share B, and persistent tiles.
#pragma once

#include <cstdint>

#include "tilewright/schedule.h"

namespace tilewright::testing {

/// `workload` is an f16 matmul in the layout nt, with any elementwise epilogue in one block.
inline Schedule hopper_schedule(const Workload& workload, std::int64_t workers = 66) {
  Schedule s(workload, "sm_90");
  const BlockRef mma = s.get_block(0);
  const BlockRef finish = s.get_block(1);
  const BlockRef load_a = s.reindex(mma, 0, Scope::kShared);
  const BlockRef load_b = s.reindex(mma, 1, Scope::kShared);
  s.set_scope(mma, kResult, Scope::kRegister);
  const BlockRef store = s.cache_write(finish, Scope::kShared);
  const BlockRef stage = s.cache_write(finish, Scope::kRegister);
  s.pad(mma, {256, 256, 64});

  const auto loops = s.get_loops(mma);
  const auto i = s.split(loops[0], {kRest, 2, 2, 64});
  const auto j = s.split(loops[1], {kRest, 256});
  const auto k = s.split(loops[2], {kRest, 4, 16});
  const LoopRef rank = i[1];
  s.reorder({i[0], j[0], rank, k[0], i[2], k[1], i[3], j[1], k[2]});
  s.bind(rank, Unit::kCluster);
  s.bind(i[2], Unit::kWarpgroup);
  s.unroll(k[1]);

  s.compute_at(load_a, k[0]);
  s.compute_at(load_b, k[0]);
  const auto halves = s.split(s.get_loops(load_b).end()[-2], {2, 128});
  s.multicast(halves[0], rank);

  s.reverse_compute_at(finish, rank);
  const auto results = s.get_loops(finish);
  const auto rows = s.split(results.end()[-2], {2, 64});
  const auto columns = s.split(results.back(), {4, 64});
  s.reorder({columns[0], rows[1]});
  s.bind(rows[0], Unit::kWarpgroup);
  s.reverse_compute_at(stage, columns[0]);
  s.reverse_compute_at(store, columns[0]);
  const auto staged = s.get_loops(stage);
  const auto warps = s.split(staged.end()[-2], {4, 16});
  const auto squares = s.split(staged.back(), {4, 16});
  s.reorder({squares[0], warps[1]});
  s.bind(warps[0], Unit::kWarp);

  for (const BlockRef copy : {load_a, load_b, stage}) s.swizzle(copy, kResult, 128);
  s.multi_buffer(stage, kResult, 2);
  s.assume_aligned(load_a, 0, 16);
  s.assume_aligned(load_b, 0, 16);
  s.assume_aligned(store, kResult, 16);
  s.distribute({i[0], j[0]}, workers, 8);
  s.pipeline(k[0], {load_a, load_b}, 4, 1, Unit::kWarpgroup);

  s.decompose_reduction(mma, k[0]);
  s.tensorize(s.blockize(i[3]), {"wgmma", {f16}, {256}});
  s.tensorize(s.blockize(s.get_loops(load_a).end()[-2]), {"tma_load", {f16}, {128, 64}});
  s.tensorize(s.blockize(halves[1]), {"tma_load", {f16}, {128, 64}});
  s.tensorize(s.blockize(warps[1]), {"stmatrix", {f16}, {16}});
  s.tensorize(s.blockize(s.get_loops(store).end()[-2]), {"tma_store", {f16}, {64, 64}});
  return s;
}

}  // namespace tilewright::testing
