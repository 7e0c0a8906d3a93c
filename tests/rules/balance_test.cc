// Balanced tiles. What lies beyond a tile's width is never loaded or summed, so the simulator
// reports a store of it as poison.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "analysis/resources.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

/// The first factor gives the columns, and a tile is 64 x 64, unless `choices` say otherwise.
Schedule balanced(std::string_view workload, int64_t processors,
                  std::map<std::string, std::string> choices = {}) {
  choices.insert({{"rows", "second"},
                  {"tiles", "balanced"},
                  {"warpgroups", "1"},
                  {"turns", "1"},
                  {"width", "64"},
                  {"cluster", "1x1"}});
  Schedule schedule =
      derived(parse(workload), choosing(std::move(choices)), with_processors(processors));
  EXPECT_THAT(schedule.ir(), HasSubstr("balanced by")) << summary_of(schedule);
  return schedule;
}

/// The heights of the boxes through which a launch reaches one tensor.
std::set<int64_t> box_heights(const kir::Plan& plan, std::string_view tensor, int64_t size) {
  std::set<int64_t> heights;
  for (const kir::TensorMap& map : plan.kernels.back().maps) {
    if (map->memory->name == tensor) heights.insert(plan.evaluate(map->box[0], std::array{size}));
  }
  return heights;
}

TEST(Balance, IsRightAtEveryWidth) {
  const Schedule schedule =
      balanced("matmul m=0..400 n=64 k=72 layout=nt epilogue=bias,relu", 3, {{"chunk", "32"}});
  for (int64_t m = 0; m <= 400; m += 11) ASSERT_TRUE(is_right_in_simulator(schedule, {m})) << m;
  for (const int64_t m : {1, 24, 25, 192, 193, 384, 400}) {
    EXPECT_TRUE(is_right_in_simulator(schedule, {m})) << m;
  }
  EXPECT_EQ(source_of(saved_and_replayed(schedule)), source_of(schedule));
}

TEST(Balance, ItsTraceServesAnyPartOfTheRange) {
  for (const char* cluster : {"1x1", "2x2"}) {
    const Schedule whole = balanced("matmul m=1..600 n=128 k=24 layout=nt", 8,
                                    {{"width", "128"}, {"cluster", cluster}});
    const auto part = [&](std::string_view rows) {
      return replay(state_of(whole).trace,
                    parse(fmt::format("matmul m={} n=128 k=24 layout=nt", rows)),
                    state_of(whole).target);
    };
    for (const char* rows : {"1", "20", "100", "256", "512", "513"}) {
      EXPECT_TRUE(is_right_in_simulator(part(rows)));
    }
    EXPECT_TRUE(is_right_in_simulator(part("1..40"), {33}));
    EXPECT_TRUE(is_right_in_simulator(part("250..260"), {257}));
  }
}

TEST(Balance, TilesAreTheNarrowestThatNeedNoMoreWaves) {
  // 32 tiles along n leave room for 4 along m in each wave.
  const kir::Plan plan = plan_of(balanced("matmul m=1..4096 n=4096 k=4096 layout=nt", 132,
                                          {{"warpgroups", "2"}, {"width", "256"}}));
  const auto ctas_at = [&](int64_t m) {
    return plan.evaluate(plan.kernels[0].ctas, std::array{m});
  };
  EXPECT_EQ(box_heights(plan, "A", 199), (std::set<int64_t>{64, 199 - (3 * 64)}));
  EXPECT_EQ(box_heights(plan, "A", 809), (std::set<int64_t>{208, 809 - (3 * 208)}));
  EXPECT_EQ(box_heights(plan, "A", 1024), std::set<int64_t>{256});
  EXPECT_EQ(box_heights(plan, "A", 1201), (std::set<int64_t>{160, 1201 - (7 * 160)}));
  EXPECT_EQ(ctas_at(5), 32);
  EXPECT_EQ(ctas_at(199), 128);
  EXPECT_EQ(ctas_at(1201), 132);
}

/// That of a kernel with two CTAs along tiles of 64 columns, at sizes m and n.
void expect_narrowest(const Balance& balance, const Program& program, int64_t m, int64_t n) {
  const BalancedLaunch launch(balance, [&](const Index& index) {
    return evaluate(index, [&](const Var& size) { return size == program.sizes[0] ? m : n; });
  });
  const auto waves_of = [&](int64_t width) {
    return ceil_div(ceil_div(m, 2 * width) * ceil_div(n, 64), balance.distribution().workers);
  };
  const int64_t granules = *launch.granules().as_int();
  const int64_t count = *launch.count(granules).as_int();
  SCOPED_TRACE(fmt::format("m={} n={}", m, n));
  EXPECT_LE(granules, 8);
  EXPECT_EQ(count, ceil_div(m, 2 * 8 * granules));
  EXPECT_LE(count, balance.most_tiles());
  EXPECT_EQ(waves_of(8 * granules), waves_of(64));
  EXPECT_TRUE(granules == 1 || waves_of(8 * (granules - 1)) > waves_of(64));
}

TEST(Balance, NeverNeedsMoreWavesOrTilesThanItSays) {
  for (const int64_t processors : {2, 5, 14, 132}) {
    const Schedule schedule = balanced("matmul m=0..700 n=0..900 k=64 layout=nt", processors,
                                       {{"cluster", "1x2"}, {"store", "direct"}});
    const Balance balance = *resources_of(program_of(schedule), 0).balance;
    for (int64_t m = 1; m <= 700 && !HasFailure(); ++m) {
      for (const int64_t n : {1, 192, 321, 900})
        expect_narrowest(balance, program_of(schedule), m, n);
    }
    for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{0, 5}, {5, 0}, {150, 70}}) {
      EXPECT_TRUE(is_right_in_simulator(schedule, sizes));
    }
  }
}

TEST(Balance, TheWidestEightWidthsHaveInstructionsOfTheirOwn) {
  const kir::Plan plan = plan_of(balanced("matmul m=1..4096 n=4096 k=4096 layout=nt", 132,
                                          {{"warpgroups", "2"}, {"width", "128"}}));
  const std::string source = print_source(plan);
  for (int width = 8; width <= 128; width += 8) {
    EXPECT_EQ(source.find(fmt::format("m64n{}k16", width)) != std::string::npos, width > 64)
        << width;
  }
  EXPECT_NO_THROW(fast_binary(plan));

  const Schedule wide = balanced("matmul m=1..512 n=64 k=16 layout=nt", 2, {{"width", "256"}});
  for (const int64_t m : {9, 250, 300, 512}) EXPECT_TRUE(is_right_in_simulator(wide, {m})) << m;
}

TEST(Balance, IntegersTakeTheNextWidthThatTheyHave) {
  const Schedule schedule = balanced("matmul m=1..256 n=64 k=160 layout=nt dtype=i8", 4);
  EXPECT_THAT(source_of(schedule), HasSubstr("m64n48k32"));
  EXPECT_THAT(source_of(schedule), Not(HasSubstr("m64n40k32")));
  EXPECT_TRUE(is_right_in_simulator(schedule, {150}));
}

/// Each has one ranged size. With 4 processors, the sizes up to 200 give it every width.
std::vector<Schedule> varied_schedules() {
  return {
      balanced("matmul m=1..300 n=64 k=136 layout=nt", 4, {{"cluster", "1x2"}}),
      balanced("matmul m=1..300 n=128 k=136 layout=nt", 8, {{"cluster", "2x1"}}),
      balanced("matmul m=1..300 n=128 k=136 layout=nt", 8, {{"cluster", "2x2"}}),
      balanced("matmul m=1..600 n=128 k=72 layout=nt", 4, {{"turns", "2"}}),
      balanced("matmul m=1..300 n=128 k=72 layout=nt out_dtype=f32", 4, {{"warpgroups", "2"}}),
      balanced("matmul m=1..300 n=64 k=72 layout=nt epilogue=residual", 4, {{"store", "direct"}}),
      balanced("matmul m=1..300 n=64 k=72 layout=nt epilogue=residual", 4),
      balanced("matmul m=1..300 n=61 k=67 layout=nn", 4,
               {{"repack_first", "no"}, {"repack_second", "no"}}),
      balanced("matmul m=1..300 n=64 k=72 layout=tn lda=304", 4),
      balanced("matmul m=64 n=1..300 k=72 layout=nt ldc=304", 4, {{"rows", "first"}}),
      balanced("matmul batch=2 m=1..300 n=64 k=72 layout=nt", 4),
      balanced("conv2d n=1..200 h=2 w=1 c=32 k=64 r=3 s=3 pad=1", 4),
      balanced(R"(
        size M in 1..300
        input X: f16[M, 72]
        input V: f16[64, 72]
        input W: f16[64, 72]
        let A: f32[i: M, j: 64] = sum(k: 72) X[i, k] * V[j, k]
        let B: f32[i: M, j: 64] = sum(k: 72) X[i, k] * W[j, k]
        output Y: f32[i: M, j: 64] = max(A[i, j], B[i, j]))",
               4),
      // Its whole tiles need no guard, but narrowed ones do.
      balanced(R"(
        size M in 1..200
        input X: f16[64 * M, 16]
        input W: f16[64, 16]
        input S: f32[64 * M]
        let A: f32[i: 64 * M, j: 64] = sum(k: 16) X[i, k] * W[j, k]
        output Y: f32[i: 64 * M, j: 64] = A[i, j] * S[i])",
               5, {{"store", "direct"}}),
  };
}

TEST(Balance, WorksWithOtherLoadsAndStores) {
  const std::vector<Schedule> schedules = varied_schedules();
  for (const Schedule& schedule : schedules) {
    const bool counts_tiles = &schedule == &schedules.back();
    for (const int64_t size : counts_tiles ? std::array{1, 3, 6} : std::array{3, 90, 149}) {
      EXPECT_TRUE(is_right_in_simulator(schedule, {size})) << size;
    }
  }
}

TEST(Balance, RandomSchedulesAreRight) {
  const Seeds seeds(30);
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    Random random(seed);
    Matmul keys = random_matmul_keys(random, 260);
    keys.batch.reset();  // With a pitch, it would need fixed rows.
    const bool ranges_m = random.chance(0.7);
    Size& ranged = ranges_m ? keys.m : keys.n;
    const int64_t last = ranged.range.max;
    ranged.range.min = 0;
    const Chooser chooser = [&](std::string_view name, std::span<const std::string> options) {
      if (name == "rows") return size_t{ranges_m ? 1U : 0U};
      return name == "tiles" ? size_t{1} : at_random(random)(name, options);
    };
    const Target target = with_processors(random.between(2, 12));
    Schedule schedule = make_schedule(matmul(keys), target, chooser);
    try {
      apply_rules(schedule, default_rules(target, {"wgmma"}));
      for (const Postproc& postproc : default_postprocs()) postproc(schedule);
    } catch (const ScheduleError&) {
      continue;  // Its tile does not fit.
    }
    if (schedule.ir().find("balanced") == std::string::npos) continue;
    for (const int64_t size : {random.between(0, last), random.between(last / 2, last)}) {
      EXPECT_TRUE(is_right_in_simulator(schedule, {size})) << "seed " << seed << ", size " << size;
    }
    ++checked;
  }
  EXPECT_GT(3 * checked, seeds.end - seeds.first);
}

TEST(Balance, IsADecisionOnlyWhereTheColumnsAreARange) {
  const auto trace_of = [](std::string_view rows, const std::string& factor) {
    return derived(parse(fmt::format("matmul m={} n=512 k=512 layout=nt", rows)),
                   choosing({{"rows", factor}, {"tiles", "balanced"}}))
        .trace();
  };
  EXPECT_THAT(trace_of("1..512", "second"), ContainsRegex(R"(balance\(.*16)"));
  EXPECT_THAT(trace_of("1..512", "first"), Not(HasSubstr("balance")));
  EXPECT_THAT(trace_of("512", "second"), Not(HasSubstr("balance")));
}

void expect_right_on_device(const Schedule& schedule, int64_t step, int64_t last) {
  const kir::Plan plan = plan_of(schedule);
  const Binary binary = fast_binary(plan);
  for (std::vector<int64_t> sizes{1}; sizes[0] <= last; sizes[0] += step) {
    EXPECT_TRUE(verdict(schedule, fault_on_device(schedule.workload(), plan, binary, sizes, 1)))
        << sizes[0];
  }
}

TEST(BalanceGpu, IsRightAtEveryWidth) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const Schedule& schedule : varied_schedules()) expect_right_on_device(schedule, 15, 200);
}

class WideBalanceGpu : public ::testing::TestWithParam<const char*> {};

TEST_P(WideBalanceGpu, IsRightAtEveryWidth) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_device(balanced(fmt::format("matmul m=1..1200 n=128 k=256 {}", GetParam()), 4,
                                  {{"warpgroups", "2"}, {"width", "256"}}),
                         29, 1200);
}

INSTANTIATE_TEST_SUITE_P(Layouts, WideBalanceGpu,
                         ::testing::Values("layout=nt", "layout=tn lda=1200",
                                           "layout=nt dtype=i8"));

/// Each thread sums a row, and a tile is 32 rows.
class BalanceByHand : public ::testing::Test {
 protected:
  static Schedule rows_of(std::string_view result) {
    return {parse(fmt::format(R"(
      size M in 1..200
      input X: f32[M, 20]
      let S: f32[i: M] = sum(k: 20) X[i, k]
      output Y: f32[i: M] = {})",
                              result)),
            "sm_80"};
  }

  /// Returns the loop over the tiles.
  static LoopRef tile(Schedule& s, bool pads) {
    const BlockRef sum = s.get_block(0);
    const BlockRef result = s.get_block(1);
    s.set_scope(sum, kResult, Scope::kShared);
    if (pads) s.pad(result, {32});
    const std::vector<LoopRef> rows = s.split(s.get_loops(result)[0], {kRest, 32});
    s.compute_at(sum, rows[0]);
    s.bind(rows[1], Unit::kThread);
    s.distribute({rows[0]}, 4, 1);
    return rows[0];
  }

  static void expect_refused(Schedule& s, LoopRef loop, int64_t granule, const char* cause) {
    EXPECT_THAT([&] { s.balance(loop, granule); }, ThrowsMessage<ScheduleError>(HasSubstr(cause)));
  }
};

TEST_F(BalanceByHand, NeedsNoIntrinsic) {
  Schedule s = rows_of("S[i] + X[i, 0]");
  s.balance(tile(s, /*pads=*/true), 1);
  for (const int64_t m : {1, 4, 50, 129, 200}) EXPECT_TRUE(is_right_in_simulator(s, {m})) << m;
  const kir::Plan plan = plan_of(s);
  EXPECT_EQ(plan.evaluate(plan.kernels[0].ctas, std::array<int64_t, 1>{50}), 4);
}

TEST_F(BalanceByHand, IsRefusedWithTheCause) {
  Schedule s = rows_of("S[i]");
  expect_refused(s, s.get_loops(s.get_block(1))[0], 8, "is not distributed");
  const LoopRef tiles = tile(s, /*pads=*/true);
  expect_refused(s, tiles, 0, "must be positive");
  expect_refused(s, tiles, 5, "32 wide, which is no multiple of 5");

  Schedule unpadded = rows_of("S[i]");
  expect_refused(unpadded, tile(unpadded, /*pads=*/false), 8, "padded to whole tiles");
}

TEST(Balance, IsRefusedWhereATileReadsItsNeighbours) {
  Schedule s(parse(R"(
    size M in 1..5
    input X: f32[32 * M]
    let S: f32[i: 32 * M] = X[i] * 2
    output Y: f32[i: 32 * M] = S[i / 32 * 32])"),
             "sm_80");
  const BlockRef doubled = s.get_block(0);
  s.set_scope(doubled, kResult, Scope::kShared);
  const LoopRef tiles = s.split(s.get_loops(s.get_block(1))[0], {kRest, 32})[0];
  s.compute_at(doubled, tiles);
  s.distribute({tiles}, 4, 1);
  EXPECT_THAT([&] { s.balance(tiles, 8); },
              ThrowsMessage<ScheduleError>(HasSubstr("from another place along loop")));
}

TEST(Balance, ExcludesStreaming) {
  Schedule schedule = balanced("matmul m=1..300 n=64 k=256 layout=nt", 4);
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    if (!block->combine) continue;
    const std::vector<LoopRef> loops = schedule.get_loops(handle_of(schedule, block->id));
    EXPECT_THAT([&] { schedule.stream_k(loops.at(2), 1, 1); },
                ThrowsMessage<ScheduleError>(HasSubstr("balanced tiles cannot be streamed")));
    EXPECT_THAT([&] { schedule.balance(loops.at(0), 8); },
                ThrowsMessage<ScheduleError>(HasSubstr("at most one balanced loop")));
    return;
  }
  FAIL() << "no block sums";
}

}  // namespace
}  // namespace tilewright::testing
