// Matmuls and convolutions on which other tuners have gone wrong.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "ir/tree.h"
#include "rules/rules.h"
#include "runtime/device.h"
#include "simulate/simulate.h"
#include "tests/support/checking.h"
#include "tests/support/tensors.h"

namespace tilewright::testing {
namespace {

Schedule with_wgmma(std::string_view workload, std::map<std::string, std::string> choices = {},
                    int64_t processors = 132) {
  Target target = hopper();
  target.processors = processors;
  Schedule schedule = derived(parse(workload), choosing(std::move(choices)), target);
  EXPECT_NE(schedule.trace().find("wgmma<"), std::string::npos) << workload;
  return schedule;
}

Tensor filled(DType type, std::vector<int64_t> shape, double value) {
  Tensor tensor = Tensor::zeros(type, std::move(shape));
  for (int64_t i = 0; i < tensor.elements(); ++i) tensor.set(i, Scalar::of(type, value));
  return tensor;
}

TEST(MatmulCases, TheTailOfKIsNotLost) {
  const std::array inputs{filled(f16, {64, 24}, 1), filled(f16, {24, 64}, 1)};
  for (const char* terms : {"32", "16"}) {
    const Schedule schedule = with_wgmma("matmul m=64 n=64 k=24", {{"terms", terms}});
    EXPECT_EQ(simulate(plan_of(schedule), inputs).at(0), filled(f16, {64, 64}, 24));
  }
}

TEST(MatmulCases, BytesThatAreSummedAsFloatsGoThroughF16) {
  const Schedule schedule = with_wgmma(
      "input A: i8[64, 64]\ninput B: i8[64, 64]\n"
      "output C: f32[i: 64, j: 64] = sum(k: 64) f32(A[i, k]) * f32(B[j, k])");
  EXPECT_THAT(schedule.trace(), ::testing::HasSubstr("wgmma<f16"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(MatmulCases, TheLastColumnsAreWrittenByAnyNumberOfWarps) {
  for (const char* warpgroups : {"1", "2", "3", "4"}) {
    EXPECT_TRUE(is_right_in_simulator(
        with_wgmma("matmul m=200 n=104 k=32 layout=nt", {{"warpgroups", warpgroups}})));
  }
}

TEST(MatmulCases, EveryMixOfOneAndSeventeenIsRight) {
  for (int mix = 0; mix < 8; ++mix) {
    const auto size = [&](int bit) { return (mix >> bit & 1) != 0 ? 17 : 1; };
    for (const char* layout : {"nn", "nt", "tn", "tt"}) {
      EXPECT_TRUE(is_right_in_simulator(with_wgmma(
          fmt::format("matmul m={} n={} k={} layout={}", size(0), size(1), size(2), layout))));
    }
  }
}

Schedule few_rows(int64_t m, int64_t n, int64_t k) {
  return with_wgmma(fmt::format("matmul m={} n={} k={} layout=nt", m, n, k),
                    {{"rows", m % 2 == 0 ? "first" : "second"}});
}

TEST(MatmulCases, EachFewRowsHaveASchedule) {
  for (int64_t m = 1; m <= 33; ++m) {
    EXPECT_EQ(plan_of(few_rows(m, 768, 2048)).kernels.size(), 1);
    EXPECT_TRUE(is_right_in_simulator(few_rows(m, 96, 128)));
  }
}

TEST(MatmulCasesGpu, EachFewRowsAreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (int64_t m = 1; m <= 33; ++m) EXPECT_TRUE(is_right_on_device(few_rows(m, 768, 2048)));
}

TEST(MatmulCases, TheRingTurnsAcrossShortSumsAndOddTiles) {
  // One step for a ring of many slots, and 3 x 3 tiles for one cluster of two.
  for (const char* k : {"64", "136"}) {
    EXPECT_TRUE(is_right_in_simulator(
        with_wgmma(fmt::format("matmul m=192 n=96 k={} layout=nt", k),
                   {{"warpgroups", "1"}, {"width", "32"}, {"cluster", "2x1"}}, /*processors=*/2)));
  }
}

TEST(MatmulCases, WarpgroupsTakeTurnsOverSumsOfAnyLength) {
  for (const char* lag : {"0", "1"}) {
    const Schedule schedule = with_wgmma(
        "matmul m=300 n=96 k=0..400 layout=tn lda=304",
        {{"warpgroups", "1"}, {"turns", "2"}, {"width", "48"}, {"depth", "6"}, {"lag", lag}},
        /*processors=*/2);
    for (const int64_t k : {0, 1, 130, 400}) EXPECT_TRUE(is_right_in_simulator(schedule, {k})) << k;
  }
}

TEST(MatmulCases, AShallowRingDoesNotLaunchWithFewerRegistersThanAnMmaNeeds) {
  // Shared memory has room for two such CTAs, but each thread would start with 80 registers.
  const Schedule schedule = with_wgmma("matmul m=512 n=512 k=256 layout=nt",
                                       {{"warpgroups", "1"},
                                        {"turns", "2"},
                                        {"repeats", "1"},
                                        {"width", "128"},
                                        {"cluster", "4x1"},
                                        {"store", "direct"},
                                        {"depth", "4"}},
                                       /*processors=*/2);
  const kir::Plan plan = plan_of(schedule);
  EXPECT_EQ(plan.kernels.back().resident_ctas, 1);
  EXPECT_FALSE(fast_binary(plan).image.empty());
}

Tensor first_result(const Schedule& schedule, std::span<const Tensor> inputs, bool on_gpu) {
  const kir::Plan plan = plan_of(schedule);
  if (!on_gpu) return simulate(plan, inputs).at(0);
  return run_on_device(plan, fast_binary(plan), inputs).at(0);
}

void expect_full_precision(bool on_gpu) {
  constexpr double kBeyondTf32 = 1 + 0x1p-12;
  std::array factors{filled(f32, {16, 16}, kBeyondTf32), filled(f32, {16, 16}, 0)};
  for (int64_t i = 0; i < 16; ++i) factors[1].set(i * 17, Scalar::of(f32, 1));
  const Schedule exact = derived(parse("matmul m=16 n=16 k=16 dtype=f32"), {});
  EXPECT_EQ(exact.trace().find("mma<"), std::string::npos);
  EXPECT_EQ(first_result(exact, factors, on_gpu), filled(f32, {16, 16}, kBeyondTf32));

  const std::array ones{filled(e4m3, {8, 32768}, 1), filled(e4m3, {8, 32768}, 1)};
  const Schedule promoted = with_wgmma("matmul m=8 n=8 k=32768 dtype=e4m3 out_dtype=f32 layout=nt");
  EXPECT_EQ(first_result(promoted, ones, on_gpu), filled(f32, {8, 8}, 32768));
}

TEST(MatmulCases, SumsKeepTheirPrecisionUnlessAllowedNotTo) {
  expect_full_precision(/*on_gpu=*/false);
  EXPECT_NE(with_wgmma("matmul m=16 n=16 k=16 dtype=f32 allow=tf32 layout=nt").trace().find("<f32"),
            std::string::npos);
  EXPECT_EQ(with_wgmma("matmul m=8 n=8 k=512 dtype=e4m3 allow=fp8_sums").trace().find("rfactor"),
            std::string::npos);
}

TEST(MatmulCasesGpu, SumsKeepTheirPrecision) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_full_precision(/*on_gpu=*/true);
}

TEST(MatmulCases, ASplitSumRunsItsEpilogueOnceAtTheEnd) {
  // The first half of each sum is negative, so a ReLU or a bias in each part would show.
  std::array inputs{filled(f16, {16, 512}, 1), filled(f16, {512, 16}, 2), filled(f16, {16}, 3)};
  for (int64_t i = 0; i < int64_t{256} * 16; ++i) inputs[1].set(i, Scalar::of(f16, -1));
  for (const char* through : {"cluster", "workspace"}) {
    const Schedule schedule = with_wgmma("matmul m=16 n=16 k=512 epilogue=bias,relu",
                                         {{"split", "4"}, {"split_through", through}});
    EXPECT_EQ(first_result(schedule, inputs, /*on_gpu=*/false), filled(f16, {16, 16}, 259));
  }
}

TEST(ConvolutionCases, TilesMaySpanRowsAndImages) {
  for (const char* keys : {"n=1 pad=0", "n=1 pad=1 stride=2", "n=3 pad=1 stride=2"}) {
    const Schedule schedule =
        with_wgmma(fmt::format("conv2d h=10 w=10 c=64 k=64 r=3 s=3 {}", keys));
    EXPECT_NE(schedule.trace().find("tma_load_im2col"), std::string::npos);
    EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

std::vector<Schedule> three_channels(int64_t side) {
  const std::string line = fmt::format("conv2d n=1 h={0} w={0} c=3 k=96 r=11 s=11 stride=4", side);
  return {with_wgmma(line, {{"repack_first", "no"}, {"repack_second", "no"}}),
          with_wgmma(line, {{"fused_terms", "one"}})};
}

TEST(ConvolutionCases, ThreeChannelsReachTensorCoresUnpadded) {
  for (const Schedule& schedule : three_channels(227)) EXPECT_FALSE(source_of(schedule).empty());
  for (const Schedule& schedule : three_channels(27)) EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(ConvolutionCasesGpu, ThreeChannelsAreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const Schedule& schedule : three_channels(227)) EXPECT_TRUE(is_right_on_device(schedule));
}

TEST(ConvolutionCases, DepthwiseIsNotSentToTensorCores) {
  const Workload depthwise = parse("conv2d n=1 h=6 w=6 c=16 k=16 r=3 s=3 pad=1 groups=16");
  const Schedule schedule = derived(depthwise, {});
  EXPECT_EQ(schedule.trace().find("tensorize"), std::string::npos);
  EXPECT_TRUE(is_right_in_simulator(schedule));
  const Program& program = impl_of(depthwise).program;
  EXPECT_THAT(why_not_tiled(program, *blocks_of(program).at(0), tilings_for(hopper())),
              ::testing::Contains(::testing::HasSubstr("wgmma: one factor has no iterator")));
}

TEST(MatmulCases, NoRowsMeanNoLaunch) {
  const kir::Plan plan = plan_of(derived(parse("matmul m=0 n=64 k=64"), {}));
  for (const kir::Kernel& kernel : plan.kernels) EXPECT_EQ(plan.evaluate(kernel.ctas, {}), 0);
  const std::array inputs{Tensor::zeros(f16, {0, 64}), filled(f16, {64, 64}, 1)};
  EXPECT_EQ(simulate(plan, inputs).at(0), Tensor::zeros(f16, {0, 64}));
}

TEST(MatmulCases, NoTermsLeaveTheBias) {
  const kir::Plan plan = plan_of(derived(parse("matmul m=2 n=3 k=0 epilogue=bias"), {}));
  const std::array inputs{Tensor::zeros(f16, {2, 0}), Tensor::zeros(f16, {0, 3}),
                          tensor_of(f16, {3}, {4, 5, 6})};
  EXPECT_EQ(simulate(plan, inputs).at(0), tensor_of(f16, {2, 3}, {4, 5, 6, 4, 5, 6}));
}

void expect_nan_in_row_three_alone(
    const std::function<std::vector<Tensor>(const kir::Plan&, std::span<const Tensor>)>& run) {
  std::array inputs{filled(f16, {70, 40}, 1), filled(f16, {40, 24}, -1), filled(f16, {24}, 1)};
  inputs[0].set(3 * 40 + 7, Scalar::of(f16, std::nan("")));
  const kir::Plan plan = plan_of(with_wgmma("matmul m=70 n=24 k=40 epilogue=bias,relu"));
  const std::vector<double> result = numbers_in(run(plan, inputs).at(0));
  for (size_t i = 0; i < result.size(); ++i) {
    EXPECT_TRUE(i / 24 == 3 ? std::isnan(result[i]) : result[i] == 0) << i;
  }
}

TEST(MatmulCases, ReluKeepsANanInItsRow) {
  expect_nan_in_row_three_alone(
      [](const auto& plan, auto inputs) { return simulate(plan, inputs); });
}

TEST(MatmulCasesGpu, ReluKeepsANanInItsRow) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_nan_in_row_three_alone(
      [](const auto& plan, auto inputs) { return run_on_device(plan, fast_binary(plan), inputs); });
}

TEST(MatmulCases, AnOddWidthInAWidePitchIsRight) {
  EXPECT_TRUE(is_right_in_simulator(with_wgmma("matmul m=40 n=1953 k=24 ldb=7920")));
  // A TMA store would overwrite the rest of each row's last 16 bytes.
  const Schedule schedule = with_wgmma("matmul m=40 n=49 k=24 ldb=56 ldc=56");
  EXPECT_EQ(schedule.trace().find("tma_store"), std::string::npos);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(MatmulCases, HugeOutputsGetWideAddressesAndASmallGrid) {
  const Schedule wide = with_wgmma("matmul m=65537 n=32768 k=16", {{"store", "direct"}});
  EXPECT_NE(source_of(wide).find("(long long)"), std::string::npos);
  const kir::Plan batched = plan_of(with_wgmma("matmul batch=70001 m=16 n=16 k=16"));
  EXPECT_EQ(batched.evaluate(batched.kernels.at(0).ctas, {}), 132);
}

TEST(MatmulCases, AMaskByPositionIsOneKernel) {
  const Schedule schedule = with_wgmma(R"(
    input Q: f16[130, 64]
    input K: f16[136, 64]
    let S: f32[i: 130, j: 136] = sum(d: 64) Q[i, d] * K[j, d]
    output P: f16[i: 130, j: 136] = select(j <= i, S[i, j] * 0.125, -inf))");
  EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

}  // namespace
}  // namespace tilewright::testing
