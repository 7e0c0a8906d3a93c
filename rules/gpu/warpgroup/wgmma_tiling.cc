// The warp-specialized, persistent tiling for wgmma. It takes an unscheduled sum of products, with
// its siblings and its elementwise consumer, and makes one kernel of them:
//
//   for m, n, k:                       for tiles of M and N      by the tile scheduler
//     S[m, n] += A[m, k] * B[n, k]       for rank                on the cluster
//   for m, n:                     ->       for stages of K       the mainloop, pipelined
//     Y[m, n] = f(S[m, n])                   producer: load A and B to shared memory
//                                            for warpgroup, k, repeats: wgmma, for each sibling
//                                          the epilogue
//
// It refuses types that wgmma lacks or the program does not allow, a product with no M, N or K, and
// FP8 whose promotion would span two dynamic sizes. Decisions that leave no tile that fits throw.

#include "rules/gpu/warpgroup/wgmma_tiling.h"

#include <algorithm>
#include <ranges>

#include "analysis/resources.h"
#include "analysis/stream_k.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/siblings.h"
#include "rules/gpu/rules.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

constexpr int64_t kMostStages = 12;

/// Splits off the tiles, the ranks and the ping-pong. Returns the loops that `factors` make.
std::vector<LoopRef> split_axis(State& s, size_t axis, LoopRef loop, std::vector<int64_t> factors) {
  const auto inner = std::ssize(factors);
  if (s.ping_pong[axis] > 1) factors.insert(factors.begin(), s.ping_pong[axis]);
  if (s.cluster[axis] > 1) factors.insert(factors.begin(), s.cluster[axis]);
  factors.insert(factors.begin(), kRest);
  const std::vector<LoopRef> parts = s.schedule.split(loop, factors);
  s.tile_loops.push_back(parts[0]);
  if (s.cluster[axis] > 1) s.rank_loops[axis] = parts[1];
  if (s.ping_pong[axis] > 1) s.ping_pong_loop = parts.end()[-inner - 1];
  return {parts.end() - inner, parts.end()};
}

/// The loops that pick a CTA's tile: the tile loops, and then those on the cluster.
std::vector<LoopRef> cta_loops(const State& s) {
  std::vector<LoopRef> loops = s.tile_loops;
  for (const auto& rank :
       {s.rank_loops[kM], s.rank_loops[kN], s.splits_in_cluster ? s.part_loop : std::nullopt}) {
    if (rank) loops.push_back(*rank);
  }
  return loops;
}

/// Returns the loops within a stage: over the warpgroups, the instructions along K and along M, and
/// the instruction's own three.
std::vector<LoopRef> split_levels(State& s, BlockRef product) {
  Schedule& schedule = s.schedule;
  const TileShape& tile = s.tile;
  MatmulLoops loops = matmul_loops(s, product);
  if (s.trims_window && loops.window.empty()) {
    // A window of one step is there to be skipped.
    const std::vector<LoopRef> whole = schedule.split(loops.k, {1, kRest});
    loops.window = {whole[0]};
    loops.k = whole[1];
  }
  s.tile_loops = loops.batch;
  const std::optional<LoopRef> group_parts = take_group_parts(s);
  const auto m =
      split_axis(s, kM, loops.mn[kM], {tile.warpgroups, tile.repeats, tile.instruction_m});
  const auto n = split_axis(s, kN, loops.mn[kN], {tile.n});
  const auto k = schedule.split(loops.k, {kRest, tile.k / tile.instruction_k, tile.instruction_k});
  std::vector<LoopRef> stages = chain({loops.window, {k[0]}});
  std::ranges::stable_partition(stages, [&](LoopRef loop) { return !is_fixed(schedule, loop); });
  std::vector<LoopRef> in_stage{m[0], k[1], m[1], m[2], n[0], k[2]};

  if (has_grouped_rows(s)) {
    // Neighbours in the batch mostly share an operand, so the rasterization's bands run along it.
    std::ranges::stable_partition(
        s.tile_loops, [&](LoopRef loop) { return loop_site(schedule, loop)->extent == 1; });
  }
  std::vector<LoopRef> outer = cta_loops(s);
  if (s.ping_pong_loop) outer.push_back(*s.ping_pong_loop);
  if (group_parts) outer.push_back(*group_parts);
  schedule.reorder(chain({outer, loops.groups, stages, in_stage}));
  if (s.group_stage) {
    schedule.reorder({m[1], k[1]});
    stages.insert(stages.begin(), loops.groups[0]);
  } else if (s.group_sum) {
    s.group_loop = loops.groups[0];
  }
  if (s.trims_window) s.window_loops = loops.window;
  s.mainloop = s.trims_window ? k[0] : fuse_mainloop(schedule, stages);
  if (s.split_k == 1) return in_stage;

  const std::vector<LoopRef> parts = group_parts ? std::vector{*group_parts, s.mainloop}
                                                 : schedule.split(s.mainloop, {s.split_k, kRest});
  s.part_loop = parts[0];
  s.mainloop = parts[1];
  if (!s.splits_in_cluster) {
    s.tile_loops.insert(s.tile_loops.end() - 2, parts[0]);
    schedule.reorder(cta_loops(s));
  }
  return in_stage;
}

/// Tiles one product, and adds the blocks that take its partial sums. M and N are at `axes` in its
/// result.
void tile_product(State& s, BlockRef product, MN<size_t> axes) {
  Schedule& schedule = s.schedule;
  const std::vector<LoopRef> in_stage = split_levels(s, product);
  // Each rfactor puts one more axis before those of the sums.
  const auto reader_of = [&](BlockRef sums, BlockRef reader, size_t rfactors) {
    return tiled_reader(schedule, reader, site_of(schedule, sums)->target.buffer,
                        {axes[kM] + rfactors, axes[kN] + rfactors});
  };
  std::optional<TiledBlock> promote;
  const bool has_parts = s.part_loop && !s.group_sum;
  if (has_parts) s.combine = reader_of(product, schedule.rfactor(*s.part_loop), 1);
  if (s.tile.promotes) {
    promote = reader_of(product, schedule.rfactor(s.mainloop), has_parts ? 2 : 1);
    schedule.set_scope(product, kResult, Scope::kRegister);
  }
  if (has_parts) {
    const BlockRef sums = promote ? promote->block : product;
    s.partial = reader_of(sums, schedule.cache_write(sums, Scope::kRegister), 1);
  }
  if (!s.ping_pong_loop) schedule.bind(in_stage[0], Unit::kWarpgroup);
  schedule.unroll(in_stage[1]);
  if (s.tile.repeats > 1) schedule.unroll(in_stage[2]);
  schedule.annotate(schedule.blockize(in_stage[3]), instruction_of(s, s.tile.n));
  if (promote) spread_over_warpgroups(s, *promote, s.mainloop);
  if (s.group_sum) attach_group_sum(s, in_stage[2]);
}

IntrinsicPtr widest_wgmma(MmaTypes types) {
  return find_intrinsic(types.instruction("wgmma", {wgmma_widths(types.sum()).back()}));
}

/// The window's loops are then no part of the mainloop, which drains at the end of each of their
/// steps. A ping-pong's turn is one run of the mainloop, so it cannot have such loops.
void choose_trimming(State& s) {
  const bool has_fixed_k = s.site()->iterators[s.k].extent.as_constant().has_value();
  s.trims_window = s.has_idle_steps && (has_fixed_k || s.problem.window > 1) && s.split_k == 1 &&
                   s.tile.ping_pong == 1 && !s.tile.promotes && s.products.size() == 1 &&
                   !s.group_sum && s.schedule.sample_branch("window", {"trimmed", "whole"}) == 0;
}

void trim_window(const State& s) {
  s.schedule.decompose_reduction(s.products[0], s.window_loops.front());
  for (const LoopRef loop : s.window_loops) s.schedule.trim(loop);
}

void tile_as_kernel(State s) {
  choose_tile(s);
  choose_balance(s);
  choose_split_k(s);
  if (!s.splits_in_cluster) choose_cluster(s);
  choose_trimming(s);
  prepare_blocks(s);
  split_loops(s);
  schedule_within_tile(s);
  schedule_tiles(s);
  choose_eviction(s);
  choose_prefetch(s);
}

void tile_siblings(Schedule& schedule, const std::vector<BlockRef>& products, MN<DType> types) {
  const bool has_groups =
      group_sum_of(program_of(schedule), *site_of(schedule, products[0])).has_value();
  const std::optional<Prologue> prologue =
      has_groups ? std::nullopt : find_prologue(schedule, products, types);
  if (prologue && schedule.sample_branch("prologue", {"fused", "apart"}) == 0) {
    tile_with_prologue(schedule, products, types, *prologue);
  } else {
    tile_as_kernel(start_tiling(schedule, products, types));
  }
}

}  // namespace

// wgmma's sums of FP8 are narrower than f32.
bool promotes(const Program& program, MmaTypes types) {
  return widest_wgmma(types)->exact_terms != 0 && !program.allow.fp8_sums;
}

State start_tiling(Schedule& schedule, const std::vector<BlockRef>& products, MN<DType> types) {
  for (const int64_t factor : {0, 1}) {
    for (const std::vector<BlockRef>& readers : by_factor(schedule, products, factor)) {
      offer_repacked_image(schedule, readers, factor);
    }
  }
  State s{to_matmul_form(schedule, products, types)};
  s.has_idle_steps = has_idle_steps(s);
  add_operands(s);
  return s;
}

void prepare_blocks(State& s) {
  if (s.tile.ping_pong > 1) {
    // Balancing narrows the tiles along N, so the pair then lies along M.
    const size_t axis =
        s.tile.granule != 0 ? kM : s.schedule.sample_branch("turns_along", {"rows", "columns"});
    s.ping_pong[axis] = s.tile.ping_pong;
  }
  BlockRef consumer{};
  for (const BlockRef sums : s.group_sum ? std::vector{s.group_sum->block} : s.products) {
    consumer = accumulate_in_registers(s.schedule, sums);
  }
  s.epilogue = tiled_reader(s.schedule, consumer, s.sums());
  choose_sources(s);
  add_scales(s);
  // All CTAs of a cluster wait at the same barriers, so each gets a tile, even one of padding
  // alone.
  const bool splits_k = s.problem.window == 1 && !s.group_sum;
  pad_to_tiles(s, {s.span(kM), s.span(kN)}, s.tile.k * (splits_k ? s.split_k : 1));
  if (s.group_sum && s.split_k > 1) split_group_sum(s);
  add_fetches_of_decoded(s);
}

void split_loops(State& s) {
  const MN<size_t> axes = result_axes(s.schedule, s.product());
  // The first product comes last, since the merged loops keep its handles.
  for (const BlockRef product : std::views::reverse(s.products)) tile_product(s, product, axes);
  merge_through(s, s.mainloop);
}

LoopRef bind_cluster(State& s) {
  const std::vector<LoopRef> loops = cta_loops(s);
  for (size_t i = s.tile_loops.size(); i < loops.size(); ++i) {
    s.schedule.bind(loops[i], Unit::kCluster);
  }
  if (s.ping_pong_loop) s.schedule.bind(*s.ping_pong_loop, Unit::kWarpgroup);
  return s.ping_pong_loop.value_or(loops.back());
}

/// The stages get what the epilogue has left of shared memory, or less. A few bytes stay free, so
/// that `stream_k` can still be added by hand.
void pipeline_mainloop(State& s) {
  const SharedBytes used = shared_bytes_of(s, s.mainloop);
  const int64_t room = shared_budget(s.target(), s.tile.ctas_per_sm) - used.other -
                       s.reserved_bytes - kStreamSharedBytes -
                       (s.ping_pong_loop ? kTurnBarrierBytes : 0);
  // A CTA cannot fill more stages than all its tiles have.
  const int64_t steps = extent_of(s.schedule, s.mainloop) *
                        (s.trims_window ? s.problem.window : 1) *
                        (s.group_loop ? extent_of(s.schedule, *s.group_loop) : 1);
  const int64_t useful = std::max<int64_t>(steps * count_waves(s) * s.tile.ping_pong, 2);
  const int64_t most =
      std::min({room / (used.per_stage + kBarrierBytesPerSlot), kMostStages, useful});
  std::vector<int64_t> options{most, most - 1, most / 2};
  options.erase(std::ranges::unique(options).begin(), options.end());
  // A pipeline of one stage overlaps nothing. With two, the two batches of wgmma that are in flight
  // hold both stages, and none is free for a load.
  const int64_t stages = sample_fitting(s.schedule, "depth", options,
                                        [&](int64_t n) { return n == most ? n > 1 : n > 2; });
  // Promotion, like a group sum, reads a stage's sums, so it has to wait for them at once.
  // So has decoding, which overwrites the registers of A.
  const int64_t lag = s.tile.promotes || s.group_stage || !s.decoded.empty()
                          ? 0
                          : s.schedule.sample_categorical("lag", {1, 0});
  std::vector<BlockRef> fills;
  for (const size_t axis : {kM, kN}) {
    for (const OperandCopy& copy : s.operands[axis]) fills.push_back(copy.block);
  }
  for (const StagedScale& scale : s.staged_scales) fills.push_back(scale.fill);
  s.schedule.pipeline(s.mainloop, fills, stages, lag, Unit::kWarpgroup);
}

std::optional<std::string> why_not_wgmma(MmaTypes types, const Program& program,
                                         const Block& block) {
  if (auto reason = why_no_contraction(block, types.a, types.b, types.sum())) return reason;
  if (auto reason = why_not_allowed(*widest_wgmma(types), program)) return reason;
  if (promotes(program, types) && dynamic_iterators(block, /*reduces=*/true) > 1) {
    return "its partial sums cannot follow two dynamic sizes";
  }
  return std::nullopt;
}

void schedule_within_tile(State& s) {
  const LoopRef per_tile = bind_cluster(s);
  attach_operands(s);
  s.splits_in_cluster ? reduce_in_cluster(s) : attach_epilogue(s, per_tile);
  if (s.trims_window) trim_window(s);
  pipeline_mainloop(s);
}

}  // namespace tilewright::warpgroup

namespace tilewright {

std::vector<Tiling> wgmma_tilings(const Target& target) {
  std::vector<Tiling> tilings;
  for (const MmaTypes& types : kTensorCoreTypes) {
    if (!warpgroup::widest_wgmma(types)->runs_on(target)) continue;
    const auto why_not = [=](const Program& program, const Block& block) {
      return warpgroup::why_not_wgmma(types, program, block);
    };
    const auto apply = [=](Schedule& schedule, BlockRef block) {
      const auto accepts = [&](const Block& other) {
        return !why_not(program_of(schedule), other);
      };
      warpgroup::tile_siblings(schedule, choose_siblings(schedule, block, accepts),
                               {types.a, types.b});
    };
    tilings.push_back({"wgmma", "wgmma", why_not, apply});
  }
  return tilings;
}

}  // namespace tilewright
