// The public rules of multi-level tiling: their settings, their groups, and the spaces they make.

#include <gmock/gmock.h>

#include "ir/intrinsic.h"
#include "rules/gpu/rules.h"
#include "rules/rules.h"
#include "schedule/queries.h"
#include "support/text.h"
#include "tests/support/checking.h"
#include "tests/support/golden.h"
#include "tilewright/tiling.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

constexpr const char* kMatmulRelu = "matmul m=128 n=128 k=128 epilogue=relu";

IntrinsicGroup half_group(Scope store = Scope::kShared) {
  return wmma_group(store, f16, f32, false);
}

Schedule tiled(const std::string& workload, std::vector<Rule> rules, const Chooser& chooser = {}) {
  Schedule schedule = make_schedule(parse(workload), *architecture("sm_80"), chooser);
  rules.insert(rules.begin(), auto_inline);
  apply_rules(schedule, rules);
  return schedule;
}

Schedule finished(Schedule schedule) {
  apply_rules(schedule, {auto_bind});
  for (const Postproc& postproc : default_postprocs()) postproc(schedule);
  return schedule;
}

/// The first point of the space: what each decision offers on the way there, and the loops.
std::string space_of(const std::string& workload, const std::vector<Rule>& rules) {
  std::string text;
  const Schedule schedule =
      tiled(workload, rules, [&](std::string_view name, std::span<const std::string> options) {
        text += fmt::format("{}: {}\n", name, join(options, " "));
        return size_t{0};
      });
  text += "\n" + schedule.ir();
  return text;
}

std::vector<std::string> tensorized_families(const Schedule& schedule) {
  std::vector<std::string> families;
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    if (block.tile && block.tile->tensorized)
      families.push_back(block.tile->intrinsic->name.family);
  }
  return families;
}

void expect_space(const std::string& name, const std::string& workload, const Rule& rule) {
  expect_golden(name, space_of(workload, {rule}));
  EXPECT_TRUE(is_right_in_simulator(finished(tiled(workload, {rule}))));
}

TEST(WarpTilingSpace, StoresThroughSharedMemory) {
  expect_space("wmma_shared.txt", kMatmulRelu, intrinsic_tiling({half_group()}));
}

TEST(WarpTilingSpace, StoresStraightToGlobalMemory) {
  expect_space("wmma_global.txt", kMatmulRelu, intrinsic_tiling({half_group(Scope::kGlobal)}));
}

TEST(WarpTilingSpace, IsNotTiledAgainByPlainTiling) {
  expect_golden("wmma_shared.txt",
                space_of(kMatmulRelu, {intrinsic_tiling({half_group()}), plain_tiling()}));
}

TEST(WarpTilingSpace, LeavesF32Alone) {
  const std::string workload = "matmul m=128 n=128 k=128 dtype=f32";
  expect_golden("wmma_f32.txt", space_of(workload, {intrinsic_tiling({half_group()})}));
  EXPECT_EQ(tiled(workload, {intrinsic_tiling({half_group()})}).trace(),
            tiled(workload, {}).trace());
  EXPECT_EQ(space_of(workload, {intrinsic_tiling({half_group()}), plain_tiling()}),
            space_of(workload, {plain_tiling()}));
}

TEST(WarpTilingSpace, TakesAConvolution) {
  expect_space("wmma_conv.txt", "conv2d n=1 h=16 w=16 c=32 k=32 r=3 s=3 pad=1",
               intrinsic_tiling({wmma_group(Scope::kShared, f16, f32, true)}));
}

TEST(WarpTilingSpace, ServesEachTypeWithItsGroup) {
  const Rule rule = intrinsic_tiling({half_group(), wmma_group(Scope::kShared, i8, i32, true)});
  expect_golden("wmma_shared.txt", space_of(kMatmulRelu, {rule}));
  expect_space("wmma_i8.txt", "matmul m=128 n=128 k=128 dtype=i8 layout=nt", rule);
}

TEST(WarpTilingSpace, TakesDp4a) {
  const IntrinsicGroup dp4a{
      .name = "dp4a", .compute = IntrinsicName{"dp4a", {i8}}, .trans_b = true};
  expect_golden("dp4a.txt", space_of("matmul m=128 n=128 k=128 dtype=i8 layout=nt",
                                     {intrinsic_tiling({dp4a}, {.writes = {}})}));
}

TEST(WarpTiling, HasABranchForEachGroupThatMatches) {
  const Rule rule = intrinsic_tiling({half_group(), wmma_group(Scope::kShared, bf16, f32, false),
                                      wmma_group(Scope::kShared, f16, f16, false),
                                      wmma_group(Scope::kShared, f16, f32, true, true)});
  EXPECT_THAT(space_of(kMatmulRelu, {rule}),
              HasSubstr("group: wmma_f16_f32_nn_shared wmma_f16_f32_tt_shared\n"));
  // Both operands are then transposed on the way in.
  EXPECT_TRUE(is_right_in_simulator(
      finished(tiled(kMatmulRelu, {rule}, choosing({{"group", "wmma_f16_f32_tt_shared"}})))));
}

TEST(WarpTiling, SumsInF16WhereThatIsAllowed) {
  const Schedule schedule =
      finished(tiled("matmul m=40 n=50 k=60 allow=f16_sums",
                     {intrinsic_tiling({wmma_group(Scope::kShared, f16, f16, false)})}));
  EXPECT_THAT(schedule.ir(), HasSubstr("wmma_mma<f16, f16"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(WarpTiling, LeavesTheBlockToPlainTilingIfAStepFails) {
  // No tile divides 100 rows, and WMMA cannot guard its stores.
  const std::string workload = "matmul m=100 n=32 k=32";
  const Rule rule = intrinsic_tiling({half_group(Scope::kGlobal)});
  EXPECT_EQ(tiled(workload, {rule}).trace(), tiled(workload, {}).trace());
  const Schedule schedule = finished(tiled(workload, {rule, plain_tiling()}));
  EXPECT_THAT(schedule.ir(), Not(HasSubstr("wmma")));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(WarpTiling, FollowsItsSettings) {
  const std::string workload = "matmul m=70 n=90 k=104 epilogue=bias";
  const TilingSettings settings{.structure = "SSRRSR",
                                .binds = {Unit::kGrid, Unit::kWarp},
                                .max_innermost_factor = 2,
                                .vector_lengths = {4, 1},
                                .reads = {Reuse::Need::kMust, {3, 4}},
                                .writes = {Reuse::Need::kMust, {1, 2}}};
  const Rule rule = intrinsic_tiling({half_group()}, settings);
  const std::string space = space_of(workload, {rule});
  for (const char* line : {"row_repeats: 2 1\n", "read_level: 3 4\n", "write_level: 1 2\n",
                           "fetch_a: 4 1\n", "fetch_b: 2 1\n"}) {
    EXPECT_THAT(space, HasSubstr(line));
  }
  Random random(1);
  for (int run = 0; run < 4; ++run) {
    const Schedule schedule = finished(tiled(workload, {rule}, at_random(random)));
    EXPECT_THAT(schedule.ir(), HasSubstr("wmma_mma"));
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(WarpTiling, SplitsALongSumAndThenRunsTheEpilogueOnce) {
  const std::string workload = "matmul m=20 n=24 k=1024 epilogue=bias,relu";
  for (const char* family : {"mma", "wmma", "none"}) {
    const Schedule schedule = finished(tiled(
        workload, {product_rule(*architecture("sm_80"), {family})}, choosing({{"split", "4"}})));
    EXPECT_EQ(plan_of(schedule).kernels.size(), 2);
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(WarpTiling, LoadsFragmentsAStepAhead) {
  for (const char* family : {"mma", "wmma"}) {
    for (const char* depth : {"2", "3"}) {
      const Schedule schedule =
          finished(tiled("matmul m=40 n=72 k=136", {product_rule(*architecture("sm_80"), {family})},
                         choosing({{"depth", depth}, {"fragments", "ahead"}})));
      EXPECT_THAT(schedule.ir(), HasSubstr("copies 2"));
      EXPECT_TRUE(is_right_in_simulator(schedule)) << family << " " << depth;
    }
  }
}

TEST(WarpTiling, RefusesToLoadAheadWhatItCannot) {
  const auto expect_refusal = [](const char* terms, const std::vector<std::string>& doubled,
                                 const char* why) {
    Schedule schedule =
        tiled(kMatmulRelu, {intrinsic_tiling({half_group()})}, choosing({{"terms", terms}}));
    const std::vector<BlockSite> blocks = blocks_of(program_of(schedule));
    for (const std::string& name : doubled) {
      const auto writer = std::ranges::find(blocks, name, [&](const BlockSite& block) {
        return program_of(schedule).buffer(block->target.buffer).name;
      });
      schedule.multi_buffer(schedule.get_block(writer - blocks.begin()), kResult, 2);
    }
    EXPECT_THAT([&] { plan_of(finished(schedule)); }, ThrowsMessage<ScheduleError>(HasSubstr(why)));
  };
  expect_refusal("32", {"A_shared_register"}, "all that it reads of the pipeline");
  expect_refusal("16", {"A_shared_register", "B_shared_register"}, "the one loop that works on");
}

TEST(PlainTiling, InterleavesTheLanesOfALongThreadTile) {
  for (const char* side : {"row_repeats", "column_repeats"}) {
    const Schedule schedule = finished(tiled("matmul m=150 n=90 k=24 dtype=f32 epilogue=bias",
                                             {plain_tiling()}, choosing({{side, "16"}})));
    EXPECT_TRUE(is_right_in_simulator(schedule)) << side;
  }
}

TEST(PlainTiling, WorksWithAndWithoutEachCache) {
  for (const Scope staging : {Scope::kShared, Scope::kGlobal}) {
    const Rule rule = plain_tiling(
        {.reads = {Reuse::Need::kMay, {4}}, .writes = {Reuse::Need::kMust, {3}, staging}});
    for (const char* reads : {"shared", "register"}) {
      const Schedule schedule = finished(tiled("matmul m=33 n=20 k=21 dtype=f32 epilogue=relu",
                                               {rule}, choosing({{"reads", reads}})));
      EXPECT_EQ(schedule.ir().find("A_shared") != std::string::npos,
                reads == std::string("shared"));
      EXPECT_EQ(plan_of(schedule).kernels.size(), staging == Scope::kShared ? 1 : 2);
      EXPECT_TRUE(is_right_in_simulator(schedule));
    }
  }
}

TEST(WarpTiling, RefusesAMalformedGroup) {
  const auto expect_refusal = [](const std::function<void(IntrinsicGroup&)>& spoil,
                                 const char* why) {
    IntrinsicGroup group = half_group();
    spoil(group);
    EXPECT_THAT([&] { intrinsic_tiling({group}); }, ThrowsMessage<InputError>(HasSubstr(why)));
  };
  expect_refusal([](IntrinsicGroup& g) { g.init.reset(); }, "lacks its init");
  expect_refusal([](IntrinsicGroup& g) { g.load_a.reset(); }, "lacks its load A");
  expect_refusal([](IntrinsicGroup& g) { g.load_b.reset(); }, "lacks its load B");
  expect_refusal([](IntrinsicGroup& g) { g.compute.reset(); }, "lacks its compute");
  expect_refusal([](IntrinsicGroup& g) { g.store.reset(); }, "lacks its store");
  expect_refusal([](IntrinsicGroup& g) { g.store->family = "nope"; }, "no intrinsic 'nope'");
  expect_refusal([](IntrinsicGroup& g) { g.init = g.compute; }, "is no init for");
  expect_refusal([](IntrinsicGroup& g) { g.load_a->types = {bf16}; }, "is no load A for");
  expect_refusal([](IntrinsicGroup& g) { g.compute = g.store; }, "neither a warp's matrix product");
  EXPECT_THAT([] { intrinsic_tiling({half_group(), half_group()}); },
              ThrowsMessage<InputError>(HasSubstr("two groups are named")));
}

TEST(WarpTiling, RefusesMalformedSettings) {
  const auto expect_refusal = [](const TilingSettings& settings, const char* why) {
    EXPECT_THAT([&] { intrinsic_tiling({half_group()}, settings); },
                ThrowsMessage<InputError>(HasSubstr(why)));
  };
  expect_refusal({.structure = "SSSRXR"}, "the structure 'SSSRXR'");
  expect_refusal({.structure = "SSRRS"}, "an S for each of the 3 binds");
  expect_refusal({.binds = {Unit::kWarp, Unit::kGrid, Unit::kGrid}}, "binds must");
  expect_refusal({.max_innermost_factor = 0}, "max_innermost_factor");
  expect_refusal({.vector_lengths = {3}}, "powers of two");
  expect_refusal({.reads = {Reuse::Need::kMust, {7}}},
                 "levels of reads must be one or more from 4 to 5");
  expect_refusal({.reads = {}}, "shared memory, which the setting 'reads' rules out");
  expect_refusal({.writes = {}}, "shared memory, which the setting 'writes' rules out");
}

TEST(Tilings, CompeteWhereTheyMatchAndElseSayWhy) {
  const auto branches = [](const std::string& keys, const char* arch) {
    const Workload workload = parse("matmul m=64 n=64 k=64 " + keys);
    const Program& program = impl_of(workload).program;
    std::vector<Tiling> tilings = tilings_for(*architecture(arch));
    std::erase_if(tilings, [&](const Tiling& tiling) {
      return tiling.why_not(program, *blocks_of(program).front()).has_value();
    });
    return join(tilings, " ", &Tiling::name);
  };
  EXPECT_EQ(branches("dtype=f16", "sm_90"), "wgmma mma wmma plain");
  EXPECT_EQ(branches("dtype=f16 allow=f16_sums", "sm_75"), "mma wmma wmma_f16_sums plain");
  EXPECT_EQ(branches("dtype=bf16", "sm_75"), "plain");
  EXPECT_EQ(branches("dtype=u8,i8", "sm_86"), "mma dp4a plain");
  EXPECT_EQ(branches("dtype=f32", "sm_80"), "plain");
  EXPECT_THAT(
      [] {
        tiled("matmul m=64 n=64 k=64 dtype=f32",
              {product_rule(*architecture("sm_80"), {"mma", "dp4a"})});
      },
      ThrowsMessage<ScheduleError>(
          HasSubstr("mma: it needs allow=tf32; mma_halo: it slides no window over an image; "
                    "dp4a: it does not multiply f32 by f32")));
}

TEST(Tilings, GiveOneReasonForEachBranchThatIsMissing) {
  const auto reasons = [](const char* keys) {
    const Workload workload = parse(std::string("matmul m=64 n=64 k=64 ") + keys);
    const Program& program = impl_of(workload).program;
    return why_not_tiled(program, *blocks_of(program).front(),
                         tilings_for(hopper(), {"wgmma", "dp4a"}));
  };
  EXPECT_THAT(reasons("dtype=f16"), ElementsAre("dp4a: it does not multiply f16 by f16 into f32"));
  EXPECT_THAT(reasons("dtype=f32"), ElementsAre("wgmma: it needs allow=tf32", HasSubstr("dp4a")));
}

TEST(Postprocessors, GiveTheInitItsOwnIntrinsic) {
  EXPECT_THAT(tensorized_families(finished(tiled(kMatmulRelu, {intrinsic_tiling({half_group()})}))),
              ElementsAre("wmma_fill", "cp_async", "cp_async", "wmma_load_a", "wmma_load_b",
                          "wmma_mma", "wmma_store"));
}

TEST(Postprocessors, VectorizeAnInitThatHasNoIntrinsic) {
  Schedule schedule = tiled(kMatmulRelu, {product_rule(*architecture("sm_80"), {"mma"})});
  rewrite_reduction_blocks(schedule);
  const BlockSite init = blocks_of(program_of(schedule)).front();
  EXPECT_NE(init->value.as<Scalar>(), nullptr);
  EXPECT_EQ(init.tile, nullptr);
  EXPECT_TRUE(std::holds_alternative<Vectorized>(init.loops.back()->mode));
}

TEST(Postprocessors, LeaveTheInitInAReductionAcrossThreads) {
  Schedule schedule(parse("input X: f32[8, 32]\noutput S: f32[i: 8] = sum(k: 32) X[i, k]"),
                    "sm_80");
  const BlockRef sum = schedule.get_block(0);
  schedule.bind(schedule.get_loops(sum)[1], Unit::kThread);
  rewrite_reduction_blocks(schedule);
  EXPECT_TRUE(site_of(schedule, sum)->init.has_value());
}

TEST(Postprocessors, RejectATileThatIsNotItsIntrinsic) {
  Schedule schedule(parse(kMatmulRelu), "sm_80");
  schedule.annotate(schedule.blockize(schedule.get_loops(schedule.get_block(0))[0]),
                    *half_group().compute);
  EXPECT_THAT([&] { rewrite_tensorize(schedule); },
              ThrowsMessage<ScheduleError>(HasSubstr("[128, 128, 128], and the intrinsic's")));
}

}  // namespace
}  // namespace tilewright::testing
