// Stream-K. The simulator starts with a poisoned workspace, and runs one cluster after another: as
// if a single one were resident.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "runtime/arguments.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "simulate/simulate.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

/// Streams the pipelined loop of the last kernel that has one.
void stream_the_mainloop(Schedule& schedule, int64_t waves, int64_t least) {
  const auto is_pipelined = [](const LoopPtr& loop) {
    return std::holds_alternative<Pipelined>(loop->mode);
  };
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    const auto mainloop = std::ranges::find_if(block.loops, is_pipelined);
    if (mainloop == block.loops.end()) continue;
    const std::vector<LoopRef> loops = schedule.get_loops(handle_of(schedule, block->id));
    schedule.stream_k(loops.at(mainloop - block.loops.begin()), waves, least);
    return;
  }
  throw Error("the schedule has no mainloop");
}

/// Tiles of 64 x 32 unless `choices` say otherwise, streamed in runs of any length.
Schedule streamed(std::string_view workload, int64_t processors,
                  std::map<std::string, std::string> choices = {}, int64_t waves = 1) {
  choices.insert({{"warpgroups", "1"}, {"turns", "1"}, {"width", "32"}, {"cluster", "1x1"}});
  Schedule schedule =
      derived(parse(workload), choosing(std::move(choices)), with_processors(processors));
  stream_the_mainloop(schedule, waves, /*least=*/1);
  return schedule;
}

/// The plan in which the cluster at each place in the launch does the work of the one at `stride`
/// times that place, counted from the end.
kir::Plan in_other_order(kir::Plan plan, int64_t stride) {
  kir::Kernel& kernel = plan.kernels.back();
  const kir::Expr workers = kernel.ctas / kernel.cluster;
  for (kir::Stmt& statement : kernel.body) {
    auto* let = std::get_if<kir::Let>(&statement.kind);
    if (let == nullptr || let->variable->name != "worker") continue;
    let->value = workers - 1 - let->value * stride % workers;
    return plan;
  }
  throw Error("the kernel has no workers");
}

/// Values whose sums depend on their order.
std::vector<Tensor> uneven_inputs(const Schedule& schedule) {
  std::vector<Tensor> inputs = exact_inputs(schedule.workload());
  Random random(1);
  for (Tensor& input : inputs) {
    for (int64_t i = 0; i < input.elements(); ++i) {
      input.set(i, Scalar::of(input.type, std::tan(static_cast<double>(random.below(1000)))));
    }
  }
  return inputs;
}

TEST(Stream, RaggedTilesAreRightAndTheEpilogueRunsOnce) {
  const Schedule schedule =
      streamed("matmul m=70 n=40 k=300 layout=nt lda=304 ldb=304 epilogue=bias,relu", 7);
  EXPECT_TRUE(is_right_in_simulator(schedule));
  EXPECT_EQ(source_of(saved_and_replayed(schedule)), source_of(schedule));
}

TEST(Stream, EveryOrderOfWorkersGivesTheSameBits) {
  // Two tiles of 17 steps for 7 workers: four pieces each.
  const Schedule schedule = streamed("matmul m=8 n=64 k=1088 layout=nt out_dtype=f32", 7);
  const kir::Plan plan = plan_of(schedule);
  ASSERT_EQ(plan.evaluate(plan.kernels.back().ctas, {}), 7);
  const std::vector<Tensor> inputs = uneven_inputs(schedule);
  const std::vector<Tensor> expected = simulate(plan, inputs);
  for (const int64_t stride : {1, 2, 3, 5}) {
    EXPECT_EQ(simulate(in_other_order(plan, stride), inputs), expected) << stride;
  }
}

TEST(Stream, WholeWavesComeFirstAtEverySize) {
  for (const int64_t waves : {1, 2}) {
    const Schedule schedule =
        streamed("matmul m=0..448 n=16 k=256 layout=nt", 3, {{"width", "16"}}, waves);
    for (const int64_t m : {0, 1, 65, 192, 200, 440}) {
      EXPECT_TRUE(is_right_in_simulator(schedule, {m})) << m;
    }
  }
}

TEST(Stream, TheSumMayHaveAnyLength) {
  const Schedule schedule = streamed("matmul m=64 n=64 k=0..400 layout=tn epilogue=bias", 5);
  for (const int64_t k : {0, 1, 130, 400}) EXPECT_TRUE(is_right_in_simulator(schedule, {k})) << k;
}

TEST(Stream, WorksWithClustersTurnsAndOtherSums) {
  const std::vector<Schedule> schedules{
      streamed("matmul m=130 n=32 k=320 layout=nt", 6, {{"cluster", "2x1"}}),
      streamed("matmul m=130 n=128 k=192 layout=nt", 3, {{"turns", "2"}, {"width", "64"}}),
      streamed("matmul m=130 n=32 k=320 layout=nt", 3, {{"warpgroups", "2"}, {"store", "direct"}}),
      streamed("matmul m=40 n=64 k=640 layout=nt dtype=e4m3", 3),
      streamed("matmul m=40 n=64 k=640 layout=nt dtype=i8", 3),
      streamed("conv2d n=1 h=7 w=7 c=32 k=64 r=3 s=3 pad=1", 3),
      streamed(R"(
        input X: f16[40, 320]
        input V: f16[64, 320]
        input W: f16[64, 320]
        let A: f32[i: 40, j: 64] = sum(k: 320) X[i, k] * V[j, k]
        let B: f32[i: 40, j: 64] = sum(k: 320) X[i, k] * W[j, k]
        output Y: f32[i: 40, j: 64] = max(A[i, j], B[i, j]))",
               3)};
  for (const Schedule& schedule : schedules) {
    EXPECT_TRUE(is_right_in_simulator(schedule));
    EXPECT_EQ(check_in_simulator(schedule.workload(), in_other_order(plan_of(schedule), 1), {}, 1),
              std::nullopt)
        << summary_of(schedule);
  }
}

TEST(Stream, RandomSchedulesAreRight) {
  const Seeds seeds(30);
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    Random random(seed);
    const Target target = with_processors(random.between(2, 9));
    Schedule schedule = make_schedule(random_matmul(random, 260), target, at_random(random));
    try {
      apply_rules(schedule, default_rules(target, {"wgmma"}));
      for (const Postproc& postproc : default_postprocs()) postproc(schedule);
      stream_the_mainloop(schedule, random.between(1, 3), 1);
    } catch (const ScheduleError&) {
      continue;  // Its tile does not fit, has one step, or is not distributed.
    }
    EXPECT_TRUE(is_right_in_simulator(schedule)) << "seed " << seed;
    ++checked;
  }
  EXPECT_GT(4 * checked, seeds.end - seeds.first);
}

Schedule large_tiles(std::string_view rows) {
  return derived(parse(fmt::format("matmul m={} n=4096 k=4096 layout=nt", rows)),
                 choosing({{"width", "256"}, {"cluster", "2x1"}, {"workers", "all"}}));
}

TEST(Stream, IsAddedOnlyByHand) {
  EXPECT_THAT(large_tiles("1..4096").trace(), Not(HasSubstr("stream")));
  Schedule schedule = large_tiles("1201");
  EXPECT_THAT(schedule.trace(), Not(HasSubstr("stream")));
  stream_the_mainloop(schedule, 2, 16);
  EXPECT_THAT(schedule.ir(), HasSubstr("streamed(waves 2, least 16)"));
  EXPECT_NO_THROW(fast_binary(plan_of(schedule)));
}

TEST(Stream, CutsTilesOnlyAtTheSizesBetweenFullWaves) {
  Schedule schedule = large_tiles("1..4096");
  stream_the_mainloop(schedule, 2, 16);
  const kir::Plan plan = plan_of(schedule);
  ASSERT_EQ(plan.kernels.size(), 2);
  const auto is_cut_at = [&](int64_t m) {
    return plan.evaluate(plan.kernels[0].ctas, std::array{m}) != 0;
  };
  EXPECT_TRUE(is_cut_at(2300));
  EXPECT_FALSE(is_cut_at(2048));
  EXPECT_FALSE(is_cut_at(4096));
}

TEST(StreamGpu, IsRightAndRepeatsItsBits) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Schedule schedule = streamed("matmul m=300 n=200 k=4096 layout=nt out_dtype=f32", 132);
  EXPECT_TRUE(is_right_on_device(schedule));
  const kir::Plan plan = plan_of(schedule);
  const Binary binary = fast_binary(plan);
  const std::vector<Tensor> inputs = uneven_inputs(schedule);
  const std::vector<Tensor> expected = run_on_device(plan, binary, inputs);
  for (int run = 0; run < 10; ++run) {
    EXPECT_EQ(run_on_device(plan, binary, inputs), expected);
  }
}

/// Each thread takes the maximum of a row, and a tile is 32 rows.
class StreamByHand : public ::testing::Test {
 protected:
  StreamByHand() {
    const std::vector<LoopRef> loops = s.get_loops(row);
    const std::vector<LoopRef> rows = s.split(loops[0], {kRest, 32});
    tiles = rows[0];
    threads = rows[1];
    terms = loops[1];
    s.reorder({terms, threads});
  }

  void attach_result() {
    s.set_scope(row, kResult, Scope::kRegister);
    s.reverse_compute_at(result, tiles);
    s.bind(threads, Unit::kThread);
    s.bind(s.get_loops(result).back(), Unit::kThread);
  }

  Schedule s{parse(R"(
    input X: f32[96, 20]
    let M: f32[i: 96] = amax(k: 20) X[i, k]
    output Y: f32[i: 96] = M[i] + 1)"),
             "sm_80"};
  BlockRef row = s.get_block(0);
  BlockRef result = s.get_block(1);
  LoopRef tiles{};
  LoopRef threads{};
  LoopRef terms{};
};

TEST_F(StreamByHand, TakesAnyReductionInRegisters) {
  attach_result();
  s.distribute({tiles}, 4, 1);
  s.stream_k(terms, 1, 2);
  EXPECT_THAT([&] { plan_of(s); }, ThrowsMessage<ScheduleError>(HasSubstr("decompose_reduction")));
  s.decompose_reduction(row, terms);
  EXPECT_GT(workspace_bytes(plan_of(s)), 0);
  EXPECT_TRUE(is_right_in_simulator(s));
}

TEST_F(StreamByHand, IsRefusedWithTheCause) {
  const auto expect_refused = [&](LoopRef loop, int64_t waves, const char* cause) {
    EXPECT_THAT([&] { s.stream_k(loop, waves, 1); },
                ThrowsMessage<ScheduleError>(HasSubstr(cause)));
  };
  expect_refused(terms, 1, "inside no distributed loop");
  s.distribute({tiles}, 4, 1);
  expect_refused(terms, 1, "no reduction in registers");
  attach_result();
  expect_refused(threads, 1, "must run once for each tile");
  expect_refused(terms, 0, "must be positive");
  expect_refused(terms, int64_t{1} << 40, "fit in 32 bits");
  s.stream_k(terms, 1, 1);
  expect_refused(terms, 1, "streamed already");
}

}  // namespace
}  // namespace tilewright::testing
