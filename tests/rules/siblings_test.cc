// Sums of products that share a consumer, and perhaps a factor.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/tree.h"
#include "schedule/queries.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

std::string gated(std::string_view type, std::string_view rows, int64_t columns, int64_t terms) {
  return fmt::format(R"(
    size M {1}
    input X: {0}[M, {3}]
    input Gate: {0}[{2}, {3}]
    input Up: {0}[{2}, {3}]
    let G: f32[i: M, j: {2}] = sum(k: {3}) X[i, k] * Gate[j, k]
    let U: f32[i: M, j: {2}] = sum(k: {3}) X[i, k] * Up[j, k]
    output Y: bf16[i: M, j: {2}] = silu(G[i, j]) * U[i, j])",
                     type, rows, columns, terms);
}

Schedule with_siblings(const std::string& text, std::map<std::string, std::string> choices = {}) {
  Target target = hopper();
  target.processors = 2;
  return derived(parse(text), choosing(std::move(choices)), target);
}

int64_t readers_of_input(const Schedule& schedule, size_t input) {
  const Program& program = program_of(schedule);
  const BufferId id = program.with_role(BufferRole::kInput).at(input);
  return std::ranges::count_if(blocks_of(program),
                               [&](const BlockSite& block) { return reads(*block, id); });
}

TEST(Siblings, AGatedLayerIsOneKernelThatLoadsItsInputOnce) {
  const Schedule schedule = with_siblings(gated("bf16", "= 130", 136, 72));
  const kir::Plan plan = plan_of(schedule);
  EXPECT_EQ(plan.kernels.size(), 1);
  EXPECT_EQ(plan.globals.size(), 4);
  EXPECT_EQ(readers_of_input(schedule, 0), 1);
  EXPECT_TRUE(is_right_in_simulator(schedule));
  EXPECT_EQ(source_of(saved_and_replayed(schedule)), source_of(schedule));
  EXPECT_NO_THROW(fast_binary(plan));
}

TEST(Siblings, TheyMayStayApart) {
  const Schedule schedule = with_siblings(gated("bf16", "= 40", 48, 72), {{"siblings", "apart"}});
  EXPECT_EQ(plan_of(schedule).kernels.size(), 2);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Siblings, EachHasItsOwnPromotedSums) {
  const Schedule schedule = with_siblings(gated("e4m3", "in 1..70", 40, 272));
  EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
  for (const int64_t rows : {1, 70}) EXPECT_TRUE(is_right_in_simulator(schedule, {rows}));
}

TEST(Siblings, ThreeMayShareARepackedSecondFactorAndLieDifferently) {
  const Schedule schedule = with_siblings(R"(
    input A: f16[40, 35]
    input B: f16[35, 40]
    input C: f16[40, 35]
    input W: f16[24, 35]
    let P: f16[i: 40, j: 24] = sum(k: 35) A[i, k] * W[j, k]
    let Q: f32[i: 40, j: 24] = sum(k: 35) B[k, i] * W[j, k]
    let R: f32[i: 40, j: 24] = sum(k: 35) C[i, k] * W[j, k]
    output Y: f32[i: 40, j: 24] = max(f32(P[i, j]), Q[i, j]) - R[i, j])");
  EXPECT_EQ(readers_of_input(schedule, 3), 1);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Siblings, TheyNeedShareNoFactor) {
  const Schedule schedule = with_siblings(R"(
    input A: f16[130, 64]
    input B: f16[130, 64]
    input V: f16[72, 64]
    input W: f16[72, 64]
    input Scale: f32[72]
    let P: f32[i: 130, j: 72] = sum(k: 64) A[i, k] * V[j, k]
    let Q: f32[i: 130, j: 72] = sum(k: 64) B[i, k] * W[j, k]
    output Y: f16[i: 130, j: 72] = relu(P[i, j] * Scale[j] + Q[i, j]))");
  EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Siblings, ConvolutionsShareTheirImage) {
  const Schedule schedule = with_siblings(R"(
    input X: f16[2, 6, 6, 32]
    input V: f16[16, 3, 3, 32]
    input W: f16[16, 3, 3, 32]
    let A: f32[n: 2, y: 4, x: 4, o: 16] = sum(r: 3, s: 3, c: 32) X[n, y + r, x + s, c] * V[o, r, s, c]
    let B: f32[n: 2, y: 4, x: 4, o: 16] = sum(r: 3, s: 3, c: 32) X[n, y + r, x + s, c] * W[o, r, s, c]
    output Y: f16[n: 2, y: 4, x: 4, o: 16] = A[n, y, x, o] * sigmoid(B[n, y, x, o]))");
  EXPECT_EQ(plan_of(schedule).kernels.size(), 1);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Siblings, ProductsThatTheConsumerReadsDifferentlyAreNone) {
  const Schedule schedule = with_siblings(R"(
    input X: f16[32, 64]
    input V: f16[32, 64]
    input W: f16[32, 64]
    let A: f32[i: 32, j: 32] = sum(k: 64) X[i, k] * V[j, k]
    let B: f32[i: 32, j: 32] = sum(k: 64) X[i, k] * W[j, k]
    output Y: f32[i: 32, j: 32] = A[i, j] + B[j, i])");
  EXPECT_THAT(schedule.trace(), ::testing::Not(::testing::HasSubstr("siblings")));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(Siblings, RandomSchedulesAreRight) {
  Target target = hopper();
  target.processors = 2;
  const Workload workload = parse(gated("f16", "= 136", 136, 72));
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed);
    const Chooser chooser = [&](std::string_view name, std::span<const std::string> options) {
      return name == "group" || name == "siblings" ? 0 : at_random(random)(name, options);
    };
    EXPECT_TRUE(is_right_in_simulator(derived(workload, chooser, target))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilewright::testing
