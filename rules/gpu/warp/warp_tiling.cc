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

#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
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

/// The R levels up to `stage_level` form the mainloop, and the next steps through a stage.
void tile_loops(State& s, size_t stage_level) {
  Schedule& schedule = s.schedule;
  const TileStructure& structure = s.structure;
  const bool has_fixed_k = dynamic_iterators(*s.site(), /*reduces=*/true) == 0;
  MatmulLoops loops = matmul_loops(s, s.products[0]);
  std::vector<LoopRef>& grid = loops.batch;
  std::vector<LoopRef>& stages = loops.window;
  const size_t step_level = structure.next_reducing(stage_level);
  s.steps_fill_stage = step_level == stage_level + 1;
  const std::vector<LoopRef> m = split_axis(s, kM, loops.mn[kM]);
  const std::vector<LoopRef> n = split_axis(s, kN, loops.mn[kN]);
  const std::vector<LoopRef> k = split_k_axis(s, loops.k, step_level);

  // Each level takes the next loops of its kind.
  size_t spatial = 0;
  size_t reducing = 0;
  std::vector<LoopRef> inner;
  LoopRef steps{};
  const auto take_pair = [&](std::vector<LoopRef>& to) {
    to.insert(to.end(), {m[spatial], n[spatial]});
    ++spatial;
  };
  for (size_t level = 0; level < structure.levels(); ++level) {
    if (!structure.reduces(level)) {
      take_pair(level < structure.warp_level() ? grid : inner);
      if (level == structure.warp_level() && s.group.is_per_thread()) take_pair(inner);
      continue;
    }
    (level <= stage_level ? stages : inner).push_back(k[reducing++]);
    if (level != step_level) continue;
    steps = inner.back();
    for (const size_t axis : {kM, kN}) {
      if (s.tile.runs[axis] > 1) {
        inner.push_back(s.fragment_loops[axis]);
      } else {
        s.fragment_loops[axis] = steps;
      }
    }
  }
  const size_t instruction = inner.size();
  if (!s.group.is_per_thread()) take_pair(inner);
  inner.push_back(k.back());
  schedule.reorder(chain({grid, stages, inner}));

  for (const LoopRef loop : grid) schedule.bind(loop, Unit::kGrid);
  s.cta_loop = grid.back();
  // Only the outermost of fused loops may be dynamic. Otherwise the innermost alone is pipelined.
  s.mainloop = stages.size() > 1 && has_fixed_k ? schedule.fuse(stages) : stages.back();
  bind_pair(schedule, inner[0], inner[1], Unit::kWarp);
  if (s.group.is_per_thread()) bind_pair(schedule, inner[2], inner[3], Unit::kThread);
  schedule.unroll(steps);
  if (!s.group.compute) return;
  const TileRef tile = schedule.blockize(inner[instruction]);
  schedule.annotate(tile, *s.group.parts.compute);
  if (s.group.parts.init) schedule.annotate_init(tile, *s.group.parts.init);
}

}  // namespace

void bind_pair(Schedule& schedule, LoopRef m, LoopRef n, Unit unit) {
  schedule.bind(schedule.fuse({m, n}), unit);
}

void tile_in_levels(Schedule& schedule, BlockRef product, const MmaTraits& group,
                    const TileStructure& structure) {
  // The operands' order in memory shows before their iterators are fused.
  const BlockSite original = site_of(schedule, product);
  const MN<bool> is_k_major{is_stored_k_major(program_of(schedule), *original, 0),
                            is_stored_k_major(program_of(schedule), *original, 1)};
  const MN<DType> types{group.operand_type(*original, kM), group.operand_type(*original, kN)};
  State s{to_matmul_form(schedule, {product}, types), group, structure};
  offer_split_k(s);
  s.read_scope = sample_if_several(schedule, "reads", group.read_scopes);
  s.write_scope = sample_if_several(schedule, "writes", group.write_scopes);
  const bool caches = s.read_scope == Scope::kShared;
  for (const size_t axis : {kM, kN}) {
    s.fetches[axis] = copy_operand(s, s.products, axis, s.read_scope);
    s.fetches[axis].is_k_major = is_k_major[axis];
  }
  choose_tile(s);

  add_epilogue(s);
  pad_to_tiles(s, {s.tile.extent(kM), s.tile.extent(kN)}, s.tile.k);
  // Copies that are added after padding have no guards, as the intrinsics need.
  for (const size_t axis : {kM, kN}) {
    s.fragments[axis] =
        (caches ? copy_operand(s, s.products, axis, Scope::kRegister) : s.fetches[axis]).block;
  }
  if (group.compute && group.compute->needs.f16_sums) schedule.narrow_sums(product);
  if (group.parts.store) s.from_registers = write_through(schedule, s.product(), Scope::kRegister);

  const std::vector<int64_t>& levels = structure.settings().reads.levels;
  tile_loops(s, caches ? sample_if_several(schedule, "read_level", levels) - 1
                       : structure.warp_level() + 1);
  for (const size_t axis : {kM, kN}) attach_fragment(s, axis);
  attach_epilogue(s);
  if (caches) pipeline_fetches(s);
}

}  // namespace tilewright::warp
