// Each tiling's steps, under loops that the caller has made and bound.

#include <gtest/gtest.h>

#include "rules/cpu/cpu_tiling.h"
#include "rules/gpu/warp/warp_tiling.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "runtime/processor.h"
#include "schedule/queries.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

Schedule ragged_layer(const std::string& keys, const Target& target, Chooser chooser = {}) {
  Schedule schedule =
      make_schedule(parse("matmul layout=nt epilogue=relu " + keys), target, std::move(chooser));
  apply_rules(schedule, {auto_inline});
  return schedule;
}

/// Cuts M into parts of so many rows, and returns the loop over them, which is then outermost.
LoopRef cut_rows(const MatmulForm& form, BlockRef product, int64_t rows) {
  std::vector<LoopRef> loops = own_loops(form.schedule, product);
  const std::vector<LoopRef> parts = form.schedule.split(loops[form.axes[kM]], {kRest, rows});
  loops[form.axes[kM]] = parts[1];
  loops.insert(loops.begin(), parts[0]);
  form.schedule.reorder(loops);
  return parts[0];
}

/// Takes the last two steps. The caller's loop must then still be the only one that spans units.
template <typename State>
void tile_under(State& s, LoopRef outer) {
  split_loops(s);
  schedule_within_tile(s);
  for (const Postproc& postproc : default_postprocs()) postproc(s.schedule);
  ASSERT_EQ(program_of(s.schedule).body.size(), 1);
  for (const BlockSite& block : blocks_of(program_of(s.schedule))) {
    EXPECT_EQ(block.loops.at(0)->id, state_of(s.schedule).node(outer)) << block->name;
  }
}

void expect_ctas(const Schedule& schedule, int64_t ctas, std::string_view instruction) {
  EXPECT_EQ(plan_of(schedule).kernels.at(0).ctas.as_int(), ctas);
  EXPECT_NE(source_of(schedule).find(instruction), std::string::npos);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(OuterLoops, HoldAWarpgroupTiling) {
  Schedule schedule =
      ragged_layer("m=150 n=72 k=136", hopper(), choosing({{"warpgroups", "1"}, {"width", "32"}}));
  warpgroup::State s = warpgroup::start_tiling(schedule, {schedule.get_block(0)}, {f16, f16});
  choose_tile(s);
  prepare_blocks(s);
  const LoopRef rows = cut_rows(s, s.products[0], s.span(kM));
  schedule.bind(rows, Unit::kGrid);
  tile_under(s, rows);
  expect_ctas(schedule, 3, "wgmma.mma_async");
}

TEST(OuterLoops, HoldSiblings) {
  Schedule schedule = make_schedule(parse(R"(
    input X: f16[100, 72]
    input Gate: f16[40, 72]
    input Up: f16[40, 72]
    let G: f32[i: 100, j: 40] = sum(k: 72) X[i, k] * Gate[j, k]
    let U: f32[i: 100, j: 40] = sum(k: 72) X[i, k] * Up[j, k]
    output Y: f16[i: 100, j: 40] = relu(G[i, j]) * U[i, j])"),
                                    hopper(), choosing({{"warpgroups", "1"}}));
  apply_rules(schedule, {auto_inline});
  const std::vector<BlockRef> products{schedule.get_block(0), schedule.get_block(1)};
  warpgroup::State s = warpgroup::start_tiling(schedule, products, {f16, f16});
  choose_tile(s);
  prepare_blocks(s);
  const LoopRef rows =
      schedule.merge({cut_rows(s, products[0], s.span(kM)), cut_rows(s, products[1], s.span(kM))});
  schedule.bind(rows, Unit::kGrid);
  tile_under(s, rows);
  expect_ctas(schedule, 2, "wgmma.mma_async");
}

TEST(OuterLoops, HoldAWarpTiling) {
  Schedule schedule = ragged_layer(
      "m=70 n=40 k=72", *architecture("sm_80"),
      choosing(
          {{"row_repeats", "1"}, {"column_repeats", "1"}, {"row_warps", "2"}, {"terms", "32"}}));
  const TileStructure structure({});
  const MmaTraits group = traits_of(wmma_group(Scope::kShared, f16, f32, true), structure);
  warp::State s = warp::start_tiling(schedule, schedule.get_block(0), group, structure);
  prepare_blocks(s);
  const LoopRef rows = cut_rows(s, s.products[0], s.tile.extent(kM));
  schedule.bind(rows, Unit::kGrid);
  tile_under(s, rows);
  expect_ctas(schedule, 3, "wmma.mma");
}

TEST(OuterLoops, HoldACpuTiling) {
  Schedule schedule = ragged_layer("m=45 n=50 k=33 dtype=f32", this_cpu());
  cpu::State s = cpu::start_tiling(schedule, schedule.get_block(0), 1);
  prepare_blocks(s);
  const LoopRef rows = cut_rows(s, s.products[0], 2 * s.tile.m);
  schedule.parallel(rows);
  tile_under(s, rows);
  EXPECT_TRUE(is_right_on_device(schedule));
}

}  // namespace
}  // namespace tilewright::testing
