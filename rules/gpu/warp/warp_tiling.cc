// Multi-level tiling for mma.sync, WMMA, dp4a and plain arithmetic. It takes an unscheduled sum of
// products and its elementwise consumer. With the usual structure, SSSRRSRS, it makes:
//
//   for m, n, k:                       for tiles of M and N    on the grid, in two levels
//     S[m, n] += A[m, k] * B[n, k]       for stages of K       the mainloop, pipelined
//   for m, n:                     ->       all threads fetch A and B to shared memory
//     Y[m, n] = f(S[m, n])                 for warp, steps of K
//                                            load both fragments
//                                            for repeats, in two levels: the instruction
//                                        the epilogue
//
// The warps' level sinks below the stages, since all warps fill those together. It refuses a
// product that no group of intrinsics computes. Decisions that leave no tile that fits throw.

#include "rules/gpu/warp/warp_tiling.h"

#include <utility>

#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/gpu/scales.h"
#include "schedule/queries.h"

namespace tilewright::warp {
namespace {

/// Rasterization: the most tiles along M that run before N steps, to share their B in L2.
constexpr int64_t kLongestRaster = 8;

/// Splits M or N into a loop for each S level, with the lanes' after the warps' if there is one,
/// and the instruction's. A loop over several runs is set aside as the fragment loop.
std::vector<LoopRef> split_axis(State& s, size_t axis, LoopRef loop) {
  const TileShape& tile = s.tile;
  std::vector<int64_t> factors(s.structure.warp_level(), 1);
  if (axis == kM && is_fixed(s.schedule, loop)) {
    factors.back() = kLongestRaster;
    while (extent_of(s.schedule, loop) / tile.extent(axis) % factors.back() != 0) --factors.back();
  }
  factors.front() = kRest;
  factors.push_back(tile.warps[axis]);
  const auto runs = std::ssize(factors);
  if (tile.runs[axis] > 1) factors.push_back(tile.runs[axis]);
  if (s.group.is_per_thread()) factors.push_back(s.group.lanes[axis]);
  for (const int64_t factor : s.structure.spread_repeats(tile.repeats[axis] / tile.runs[axis])) {
    factors.push_back(factor);
  }
  if (!s.group.is_per_thread()) factors.push_back(s.group.instruction[axis]);
  std::vector<LoopRef> loops = s.schedule.split(loop, factors);
  if (tile.runs[axis] > 1) {
    s.fragment_loops[axis] = loops[runs];
    loops.erase(loops.begin() + runs);
  }
  return loops;
}

/// Splits K into a loop for each R level, and the instruction's.
std::vector<LoopRef> split_k_axis(const State& s, LoopRef loop, size_t step_level) {
  std::vector<int64_t> factors;
  for (size_t level = 0; level < s.structure.levels(); ++level) {
    if (!s.structure.reduces(level)) continue;
    factors.push_back(level == step_level ? s.tile.k / s.group.instruction_k : 1);
  }
  factors.front() = kRest;
  factors.push_back(s.group.instruction_k);
  return s.schedule.split(loop, factors);
}

/// Lowering gives each of its elements to the thread that holds the product's.
void attach_group_sum(const State& s) {
  attach_reader(s.schedule, *s.group_sum, s.group_loop.value_or(s.mainloop));
  if (s.group_loop) return;
  load_scales_ahead(s, s.loaded_scales, {s.tile.extent(kM), s.tile.extent(kN)}, s.mainloop);
}

}  // namespace

void bind_pair(Schedule& schedule, LoopRef m, LoopRef n, Unit unit) {
  schedule.bind(schedule.fuse({m, n}), unit);
}

State start_tiling(Schedule& schedule, BlockRef product, const MmaTraits& group,
                   const TileStructure& structure) {
  // The operands' order in memory shows before their iterators are fused.
  const BlockSite original = site_of(schedule, product);
  MN<OperandCopy> fetches;
  for (const size_t axis : {kM, kN}) {
    fetches[axis].is_k_major = is_stored_k_major(program_of(schedule), *original, axis);
  }
  const MN<DType> types{group.operand_type(*original, kM), group.operand_type(*original, kN)};
  return {to_matmul_form(schedule, {product}, types), group, structure, fetches};
}

void prepare_blocks(State& s) {
  Schedule& schedule = s.schedule;
  const MmaTraits& group = s.group;
  s.read_scope = sample_if_several(schedule, "reads", group.read_scopes);
  s.write_scope = sample_if_several(schedule, "writes", group.write_scopes);
  const bool caches = s.read_scope == Scope::kShared;
  const int64_t first_factor = s.factors[kM];
  if (caches && group.has_open_fragments() && put_packed_operand_first(s)) {
    if (s.factors[kM] != first_factor) std::ranges::reverse(s.fetches);
    s.decoded = add_decoding(s, s.products);
    s.fetches[kM] = s.decoded->decode;
  }
  for (const size_t axis : {kM, kN}) {
    if (axis == kM && s.decoded) continue;
    const bool is_k_major = s.fetches[axis].is_k_major;
    s.fetches[axis] = copy_operand(s, s.products, axis, s.read_scope);
    s.fetches[axis].is_k_major = is_k_major;
  }
  choose_tile(s);

  add_epilogue(s);
  if (s.group_stage) s.loaded_scales = copy_spanning_scales(s);
  pad_to_tiles(s, {s.tile.extent(kM), s.tile.extent(kN)}, s.tile.k);
  for (const size_t axis : {kM, kN}) {
    s.fragments[axis] = s.fetches[axis].block;
    if (axis == kM && s.decoded) {
      add_fetches(schedule, *s.decoded);
    } else if (caches) {
      add_fragment(s, axis);
    }
  }
  if (group.compute && group.compute->needs.f16_sums) schedule.narrow_sums(s.products[0]);
  if (group.parts.store) s.from_registers = write_through(schedule, s.product(), Scope::kRegister);
}

void split_loops(State& s) {
  Schedule& schedule = s.schedule;
  const TileStructure& structure = s.structure;
  // The R levels up to this one form the mainloop, and the next steps through a stage.
  const size_t stage_level =
      s.read_scope == Scope::kShared
          ? sample_if_several(schedule, "read_level", structure.settings().reads.levels) - 1
          : structure.warp_level() + 1;
  const MatmulLoops loops = matmul_loops(s, s.products[0]);
  s.tile_loops = loops.batch;
  s.stage_loops = loops.window;
  std::vector<LoopRef> groups = loops.groups;
  if (s.group_stage) s.stage_loops = chain({std::exchange(groups, {}), loops.window});
  if (!groups.empty()) s.group_loop = groups[0];
  const size_t step_level = structure.next_reducing(stage_level);
  s.steps_fill_stage = step_level == stage_level + 1;
  const std::vector<LoopRef> m = split_axis(s, kM, loops.mn[kM]);
  const std::vector<LoopRef> n = split_axis(s, kN, loops.mn[kN]);
  const std::vector<LoopRef> k = split_k_axis(s, loops.k, step_level);

  // Each level takes the next loops of its kind.
  size_t spatial = 0;
  size_t reducing = 0;
  std::vector<LoopRef>& inner = s.inner_loops;
  const auto take_pair = [&](std::vector<LoopRef>& to) {
    to.insert(to.end(), {m[spatial], n[spatial]});
    ++spatial;
  };
  for (size_t level = 0; level < structure.levels(); ++level) {
    if (!structure.reduces(level)) {
      take_pair(level < structure.warp_level() ? s.tile_loops : inner);
      if (level == structure.warp_level() && s.group.is_per_thread()) take_pair(inner);
      continue;
    }
    (level <= stage_level ? s.stage_loops : inner).push_back(k[reducing++]);
    if (level != step_level) continue;
    s.step_loop = inner.back();
    for (const size_t axis : {kM, kN}) {
      if (s.tile.runs[axis] > 1) {
        inner.push_back(s.fragment_loops[axis]);
      } else {
        s.fragment_loops[axis] = s.step_loop;
      }
    }
  }
  if (!s.group.is_per_thread()) take_pair(inner);
  inner.push_back(k.back());
  schedule.reorder(chain({s.tile_loops, groups, s.stage_loops, inner}));
}

void bind_instructions(State& s) {
  Schedule& schedule = s.schedule;
  const std::vector<LoopRef>& inner = s.inner_loops;
  s.mainloop = fuse_mainloop(schedule, s.stage_loops);
  bind_pair(schedule, inner[0], inner[1], Unit::kWarp);
  if (s.group.is_per_thread()) bind_pair(schedule, inner[2], inner[3], Unit::kThread);
  schedule.unroll(s.step_loop);
  if (s.group.compute) {
    const TileRef tile = schedule.blockize(inner.end()[s.group.is_per_thread() ? -1 : -3]);
    schedule.annotate(tile, *s.group.parts.compute);
    if (s.group.parts.init) schedule.annotate_init(tile, *s.group.parts.init);
  }
}

void schedule_within_tile(State& s) {
  bind_instructions(s);
  s.decoded ? attach_decoded(s) : attach_fragment(s, kM);
  attach_fragment(s, kN);
  if (s.group_sum) attach_group_sum(s);
  attach_epilogue(s);
  if (s.read_scope == Scope::kShared) pipeline_fetches(s);
}

void tile_as_kernel(State s) {
  offer_split_k(s);
  prepare_blocks(s);
  split_loops(s);
  for (const LoopRef loop : s.tile_loops) s.schedule.bind(loop, Unit::kGrid);
  schedule_within_tile(s);
}

}  // namespace tilewright::warp
