// Causal attention for Hopper, scheduled by hand: tiles of 128 x 64, two consumer warpgroups that
// take turns, and a pipeline for each of the queries, the keys and the values.
#pragma once

#include <algorithm>
#include <string_view>

#include "schedule/queries.h"

namespace tilewright::testing {

inline constexpr const char* kCausalAttention = R"(
  allow rescale
  size S = 200
  input Query: f16[S, 64]
  input Key: f16[S, 64]
  input Value: f16[S, 64]
  let Dot: f32[i: S, j: S] = sum(d: 64) Query[i, d] * Key[j, d]
  let Score: f32[i: S, j: S] = select(j <= i, Dot[i, j] / 8, -inf)
  let Top: f32[i: S] = amax(j: S) Score[i, j]
  let E: f32[i: S, j: S] = exp(Score[i, j] - Top[i])
  let Total: f32[i: S] = sum(j: S) E[i, j]
  let P: f16[i: S, j: S] = E[i, j] / Total[i]
  let Sum: f32[i: S, d: 64] = sum(j: S) P[i, j] * Value[j, d]
  output Out: f16[i: S, d: 64] = Sum[i, d])";

inline BlockRef block_named(Schedule& s, std::string_view name) {
  const std::vector<BlockSite> blocks = blocks_of(program_of(s));
  const auto found = std::ranges::find_if(blocks, [&](auto& each) { return each->name == name; });
  if (found == blocks.end()) throw Error(fmt::format("there is no block {}", name));
  return handle_of(s, (*found)->id);
}

/// Leaves sums whose terms need nothing of their row but the weights.
inline void rescale_attention(Schedule& s) {
  for (const char* name : {"Score", "E", "P"}) s.compute_inline(block_named(s, name));
  s.hoist_factors(block_named(s, "Sum"));
  s.rebase(block_named(s, "Top"));
  for (const char* name : {"Top", "Total", "Sum_unscaled", "Sum"}) {
    s.compute_inline(block_named(s, name));
  }
}

/// Tiles a product for two warpgroups. Returns its loops over tiles of rows, one of extent 1, and
/// those over tiles of columns and of terms.
inline std::vector<LoopRef> tile_for_wgmma(Schedule& s, BlockRef product, const char* instruction) {
  const std::vector<LoopRef> loops = own_loops(s, product);
  const auto m = s.split(loops[0], {kRest, 1, 2, 64});
  const auto n = s.split(loops[1], {kRest, 64});
  const auto k = s.split(loops[2], {kRest, 4, 16});
  s.reorder({n[0], k[0], m[2], k[1], m[3], n[1], k[2]});
  s.bind(m[2], Unit::kWarpgroup);
  s.unroll(k[1]);
  s.annotate(s.blockize(m[3]), {instruction, {f16}, {64}});
  return {m[0], m[1], n[0], k[0]};
}

/// `workload` is kCausalAttention, at any length.
inline Schedule attention_schedule(const Workload& workload) {
  Schedule s(workload, "sm_90");
  rescale_attention(s);
  const BlockRef scores = block_named(s, "Dot");
  const BlockRef sums = block_named(s, "Sum_unscaled_rebased");
  const BlockRef query = s.reindex(scores, 0, Scope::kShared);
  const BlockRef key = s.reindex(scores, 1, Scope::kShared);
  const BlockRef weights = s.reindex(sums, 0, Scope::kRegister);
  const BlockRef value = s.reindex(sums, 1, Scope::kShared);
  const std::vector<BlockRef> streamed{block_named(s, "Top_term"),
                                       block_named(s, "Top_unscaled"),
                                       block_named(s, "Top_weight"),
                                       block_named(s, "Total_rebased"),
                                       weights,
                                       sums};
  const BlockRef scale = block_named(s, "Sum_scale");
  for (const BlockRef block : streamed) s.set_scope(block, kResult, Scope::kRegister);
  for (const BlockRef block : {scores, scale}) s.set_scope(block, kResult, Scope::kRegister);
  s.pad(scores, {128, 64, 64});

  const std::vector<LoopRef> first = tile_for_wgmma(s, scores, "wgmma");
  const LoopRef rows = first[0];
  const LoopRef columns = first[2];
  s.rolling_update(streamed, columns);
  const LoopRef second = tile_for_wgmma(s, sums, "wgmma_rs").back();
  s.reverse_compute_at(scale, rows);
  s.reverse_compute_at(block_named(s, "Out"), rows);
  s.trim(columns);

  for (const auto& [copy, loop] : {std::pair{query, first[1]}, {key, first[3]}, {value, second}}) {
    s.compute_at(copy, loop);
    std::vector<LoopRef> own = own_loops(s, copy);
    if (copy == value) {
      std::ranges::reverse(own);
      s.reorder(own);
      s.transform_layout(copy, kResult, {1, 0}, 0);
    }
    s.swizzle(copy, kResult, 128);
    s.assume_aligned(copy, 0, 16);
    s.annotate(s.blockize(own[0]), {"tma_load", {f16}, {copy == query ? 128 : 64, 64}});
    s.pipeline(loop, {copy}, 2, 0, Unit::kWarpgroup);
  }
  s.overlap(columns);
  s.ping_pong(columns);
  s.distribute({rows}, 1, 1);
  s.pair_tiles(rows);
  return s;
}

}  // namespace tilewright::testing
