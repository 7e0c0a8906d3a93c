// A group sum (rules/contraction/group_sums.h) in the warp-specialized tiling. Where a stage holds
// one group, the mainloop runs over the groups:
//
//   for groups, pipelined
//     producer: load A and B; and by TMA, the scales that lie along M or N
//     for warpgroup, repeat:
//       P = wgmma
//       read the scales          while it runs
//       S += f(P, scales)        while the tensor cores serve another warpgroup
//
// A warpgroup's repeats take turns at one set of registers for P. A longer group has a mainloop of
// its own, after which its scales are read in place.

#include <algorithm>

#include "analysis/dataflow.h"
#include "intrinsics/intrinsics.h"
#include "ir/target.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/group_sums.h"
#include "rules/gpu/scales.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// A tensor map's box has at most this extent along an axis.
constexpr int64_t kLongestScaleBox = 256;
/// A thread holds two of every eight columns of wgmma's sums.
constexpr int64_t kColumnsPerScaleRegister = 4;

/// The tile's axis along which one box of TMA holds a group's part of the scale, if there is one.
std::optional<size_t> boxed_axis(const State& s, const Scale& scale) {
  const Program& program = program_of(s.schedule);
  const BlockSite sum = site_of(s.schedule, s.group_sum->block);
  const size_t axis = scale.block[kM] != 0 ? kM : kN;
  const CopyTile box{sum->iterators.size() - 1, s.group_sum->axes[axis], 1, s.tile.extent(axis)};
  const bool fits =
      scale.spans && scale.block[axis] == 1 && scale.block[1 - axis] == 0 &&
      box.row_length <= kLongestScaleBox &&
      tma_mode(program, sum->iterators, program.load(scale.load), box) == TmaMode::kTiled;
  return fits ? std::optional(axis) : std::nullopt;
}

void attach_staged_scale(const State& s, const StagedScale& scale, LoopRef readers) {
  Schedule& schedule = s.schedule;
  schedule.compute_at(scale.read, readers);
  schedule.compute_at(scale.fill, s.mainloop);
  const LoopRef row = move_inward(schedule, scale.fill, {scale.along})[scale.along];
  assume_aligned_loads(schedule, scale.fill, kMapUnitBytes);
  const DType type = site_of(schedule, scale.fill)->value.type();
  const int64_t length = extent_of(schedule, row);
  schedule.annotate(schedule.blockize(row), {"tma_load", {type}, {length}});
}

}  // namespace

void choose_group_stage(State& s) {
  if (!s.group_sum) return;
  const IntrinsicPtr instruction = find_intrinsic(instruction_of(s, kWgmmaMaxWidth));
  s.group_stage = stage_of_group(s, s.tile.instruction_k);
  if (s.tile.promotes && s.group_stage > instruction->exact_terms) s.group_stage.reset();
  // The group sum then takes the sums to full precision often enough.
  if (s.group_stage) s.tile.promotes = false;
}

int64_t group_registers(const State& s, int64_t n) {
  if (!s.group_sum) return 0;
  const int64_t sums = s.tile.instruction_m * n / kWarpgroupThreads;
  if (!s.group_stage) return sums * s.tile.repeats;
  const auto has_columns = [](const Scale& scale) { return scale.block[kN] == 1; };
  return sums + (std::ranges::count_if(scales_of(s), has_columns) * n / kColumnsPerScaleRegister);
}

void keep_aligned_widths(const State& s, std::vector<int64_t>& widths) {
  const std::vector<Scale> scales = s.group_stage ? scales_of(s) : std::vector<Scale>{};
  std::vector<int64_t> aligned = widths;
  std::erase_if(aligned, [&](int64_t n) {
    return n < s.problem.extents[kN] &&
           std::ranges::any_of(
               scales, [&](const Scale& scale) { return !is_aligned(scale, kN, n); });
  });
  // The last is the narrowest, which fits in any case.
  const auto is_narrow = [&](int64_t n) { return n <= std::max(widths.back(), kWgmmaRows); };
  if (std::ranges::any_of(aligned, is_narrow)) widths = std::move(aligned);
}

void add_scales(State& s) {
  if (!s.group_stage) return;
  std::vector<Scale> boxed = scales_of(s);
  std::erase_if(boxed, [&](const Scale& scale) { return !boxed_axis(s, scale); });
  if (!boxed.empty() && s.schedule.sample_branch("scales", {"tma", "ahead"}) == 1) boxed.clear();
  for (const Scale& scale : boxed) {
    const BlockSite sum = site_of(s.schedule, s.group_sum->block);
    const Index along = sum->iterators[s.group_sum->axes[*boxed_axis(s, scale)]].var;
    const std::vector<Index>& indices = scale.load.indices;
    StagedScale& staged = s.staged_scales.emplace_back();
    staged.along = std::ranges::find(indices, along) - indices.begin();
    staged.read = copy_scale(s, scale, Scope::kRegister);
    staged.fill = s.schedule.cache_read(staged.read, 0, Scope::kShared);
  }
  s.loaded_scales = copy_spanning_scales(s);
}

void split_group_sum(State& s) {
  const TiledBlock& sum = *s.group_sum;
  const BlockRef combine = split_groups(s, s.split_k);
  s.combine = tiled_reader(s.schedule, combine, sum);
  s.partial = write_through(s.schedule, sum, Scope::kRegister);
}

std::optional<LoopRef> take_group_parts(State& s) {
  if (!s.group_sum || s.split_k == 1) return std::nullopt;
  const Index parts = s.site()->iterators[group_iterator(s) - 1].binding;
  const LoopRef loop = *std::ranges::find_if(
      s.tile_loops, [&](LoopRef each) { return parts == loop_site(s.schedule, each)->var; });
  std::erase(s.tile_loops, loop);
  return loop;
}

void attach_group_sum(const State& s, LoopRef repeats) {
  if (!s.group_stage) {
    spread_over_warpgroups(s, *s.group_sum, *s.group_loop);
    return;
  }
  const bool is_stacked = s.tile.repeats > 1;
  is_stacked ? attach_reader(s.schedule, *s.group_sum, repeats)
             : spread_over_warpgroups(s, *s.group_sum, s.mainloop);
  for (const StagedScale& scale : s.staged_scales) {
    attach_staged_scale(s, scale, is_stacked ? repeats : s.mainloop);
  }
  load_scales_ahead(s, s.loaded_scales, {s.tile.m(), s.tile.n}, s.mainloop);
}

}  // namespace tilewright::warpgroup
