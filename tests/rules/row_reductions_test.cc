// Reductions along the rows of a product's result, and along those of its operand.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rules/statement_groups.h"
#include "runtime/device.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kLayerNormRows =
    "input Skip: bf16[M, N]\ninput Gain: bf16[N]\n"
    "let H: f32[i: M, j: N] = P[i, j] + Skip[i, j]\n"
    "let Total: f32[i: M] = sum(j: N) H[i, j]\n"
    "let Centred: f32[i: M, j: N] = H[i, j] - Total[i] / N\n"
    "let Squares: f32[i: M] = sum(j: N) Centred[i, j] * Centred[i, j]\n"
    "output Y: bf16[i: M, j: N] = Centred[i, j] * rsqrt(Squares[i] / N + 0.00001) * Gain[j]";
constexpr std::string_view kRmsNormRows =
    "output Squares: f32[i: M] = sum(j: N) P[i, j] * P[i, j]\n"
    "output Y: f32[i: M, j: N] = P[i, j] * rsqrt(Squares[i] / N + 0.00001)";
constexpr std::string_view kSoftmaxRows =
    "let Top: f32[i: M] = amax(j: N) P[i, j]\n"
    "let E: f32[i: M, j: N] = exp(P[i, j] - Top[i])\n"
    "let Total: f32[i: M] = sum(j: N) E[i, j]\n"
    "output Y: f16[i: M, j: N] = E[i, j] / Total[i]";
constexpr std::string_view kLogSumExpRows =
    "allow rescale\nlet Top: f32[i: M] = amax(j: N) P[i, j]\n"
    "let Total: f32[i: M] = sum(j: N) exp(P[i, j] - Top[i])\n"
    "output Y: f32[i: M] = Top[i] + log(Total[i])";
constexpr std::string_view kRmsNormOperand =
    "let Squares: f32[i: M] = sum(k: K) X[i, k] * X[i, k]\n"
    "let H: bf16[i: M, k: K] = X[i, k] * rsqrt(Squares[i] / K + 0.00001) * Gain[k]\n";
constexpr std::string_view kLayerNormOperand =
    "let Total: f32[i: M] = sum(k: K) X[i, k]\n"
    "let Centred: f32[i: M, k: K] = X[i, k] - Total[i] / K\n"
    "let Squares: f32[i: M] = sum(k: K) Centred[i, k] * Centred[i, k]\n"
    "let H: bf16[i: M, k: K] = Centred[i, k] * rsqrt(Squares[i] / K + 0.00001) * Gain[k]\n";

/// `m` and `n` are such as "= 4" or "in 1..4".
std::string product_inputs(std::string_view m, std::string_view n, int64_t k,
                           std::string_view type) {
  return fmt::format(
      "size M {0}\nsize N {1}\nsize K = {2}\ninput X: {3}[M, K]\ninput W: {3}[N, K]\n", m, n, k,
      type);
}

Workload with_epilogue(std::string_view rows, std::string_view m, std::string_view n, int64_t k,
                       std::string_view type = "bf16") {
  return parse(fmt::format("{}let P: f32[i: M, j: N] = sum(k: K) X[i, k] * W[j, k]\n{}",
                           product_inputs(m, n, k, type), rows));
}

Workload with_prologue(std::string_view operand, std::string_view m, std::string_view n,
                       int64_t k) {
  return parse(fmt::format(
      "{}input Gain: bf16[K]\n{}output Y: bf16[i: M, j: N] = sum(k: K) H[i, k] * W[j, k]",
      product_inputs(m, n, k, "bf16"), operand));
}

/// A convolution with a softmax over its channels.
Workload softmax_of_channels() {
  return parse(R"(
    input X: f16[2, 7, 7, 32]
    input W: f16[40, 3, 3, 32]
    let P: f32[n: 2, y: 7, x: 7, k: 40] = sum(r: 3, s: 3, c: 32)
      pad(X[n, y + r - 1, x + s - 1, c], 0) * W[k, r, s, c]
    let Top: f32[n: 2, y: 7, x: 7] = amax(k: 40) P[n, y, x, k]
    let Total: f32[n: 2, y: 7, x: 7] = sum(k: 40) exp(P[n, y, x, k] - Top[n, y, x])
    output Y: f16[n: 2, y: 7, x: 7, k: 40] = exp(P[n, y, x, k] - Top[n, y, x]) / Total[n, y, x])");
}

struct RowCase {
  Workload workload;
  std::vector<int64_t> sizes;
  size_t kernels = 1;
};

std::vector<RowCase> row_cases() {
  return {{with_epilogue(kLayerNormRows, "= 200", "= 328", 40)},
          {with_epilogue(kLayerNormRows, "= 70", "= 500", 384)},
          {with_epilogue(kRmsNormRows, "= 300", "= 264", 32)},
          {with_epilogue(kSoftmaxRows, "in 1..300", "in 1..600", 32, "f16"), {70, 333}},
          {with_epilogue(kSoftmaxRows, "= 64", "= 300", 32, "e4m3")},
          {with_epilogue(kLogSumExpRows, "= 130", "= 2100", 16), {}, 2},
          {softmax_of_channels()},
          {with_prologue(kRmsNormOperand, "= 1", "= 700", 328)},
          {with_prologue(kLayerNormOperand, "in 1..13", "= 130", 200), {9}}};
}

/// Its first choices, and then sampled ones that are fused alike.
void expect_row_cases(const Target& target, int samples, bool is_simulated) {
  const std::vector<std::string> kept{"group", "product", "prologue"};
  Random random(1);
  for (const RowCase& item : row_cases()) {
    for (int found = 0, attempts = 0; found <= samples; ++attempts) {
      ASSERT_LT(attempts, 50) << item.workload.text();
      const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
        const bool is_default = attempts == 0 || std::ranges::count(kept, name) != 0;
        return static_cast<size_t>(is_default ? 0 : random.below(std::ssize(options)));
      };
      try {
        const Schedule schedule = derived(item.workload, chooser, target);
        EXPECT_EQ(plan_of(schedule).kernels.size(), item.kernels) << summary_of(schedule);
        EXPECT_TRUE(is_simulated ? is_right_in_simulator(schedule, item.sizes, 2)
                                 : is_right_on_device(schedule, item.sizes, kAllCases));
        ++found;
      } catch (const ScheduleError&) {
        // On a device, ptxas may spill the masks of a ragged row.
        if (attempts == 0 && is_simulated) throw;
      }
    }
  }
}

// So few SMs give each cluster, and each CTA with a prologue, several tiles.
TEST(RowReductions, AreRightInOneKernel) { expect_row_cases(with_processors(4), 1, true); }

TEST(RowReductions, AreRightOnOneThread) {
  for (const Workload& workload : {with_epilogue(kLayerNormRows, "= 3", "= 264", 16),
                                   with_prologue(kRmsNormOperand, "= 2", "= 70", 72)}) {
    const Schedule schedule = saved_and_replayed(derived(workload, choosing({})));
    const auto run = [&](std::span<const Tensor> inputs) {
      return evaluate(state_of(schedule).program, inputs, {});
    };
    EXPECT_TRUE(verdict(schedule, check_on_host(workload, run, {}, 1, 1)));
  }
}

TEST(RowReductions, MeetWithoutAFullClusterBarrier) {
  const Schedule schedule =
      derived(with_epilogue(kLayerNormRows, "= 4096", "= 768", 768), choosing({}));
  const kir::Plan plan = plan_of(schedule);
  ASSERT_EQ(plan.kernels.size(), 1U);
  EXPECT_EQ(plan.kernels[0].cluster, 6);
  EXPECT_THAT(source_of(schedule), HasSubstr("st.async"));
  EXPECT_THAT(source_of(schedule), ::testing::Not(HasSubstr(" cluster_barrier()")));
  // Three stages fit only because the results reuse the residual's shared memory.
  EXPECT_THAT(summary_of(schedule), HasSubstr("fetched=all"));
  EXPECT_THAT(summary_of(schedule), HasSubstr("depth=3"));
}

TEST(RowReductions, GiveAPingPongAllTheStagesThatFit) {
  const Schedule schedule =
      derived(with_epilogue(kLogSumExpRows, "= 4096", "= 32000", 1024), choosing({}));
  EXPECT_THAT(summary_of(schedule), HasSubstr("turns=2 repeats=2 width=192"));
  EXPECT_THAT(summary_of(schedule), HasSubstr("depth=5"));
}

TEST(RowReductions, KeepAPrologueInItsProductsGroup) {
  for (const std::string_view operand : {kRmsNormOperand, kLayerNormOperand}) {
    const Workload workload = with_prologue(operand, "= 1", "= 6144", 4096);
    EXPECT_EQ(partition_statements(impl_of(workload).program).size(), 1U);
  }
}

TEST(RowReductions, LeaveANormOfManyRowsItsOwnKernel) {
  const Workload workload = with_prologue(kRmsNormOperand, "= 17", "= 256", 256);
  EXPECT_EQ(plan_of(derived(workload, choosing({}))).kernels.size(), 2U);
}

TEST(RowReductions, RefuseToReadAnotherCtasRegisters) {
  const Workload workload = parse(
      "input X: f32[4, 64]\nlet E: f32[i: 4, j: 64] = exp(X[i, j])\n"
      "let T: f32[i: 4] = sum(j: 64) E[i, j]\n"
      "output Y: f32[i: 4, j: 64] = E[i, j] / T[i]");
  const auto lowered = [&](bool is_interleaved) {
    Schedule s(workload, "sm_90");
    const std::vector<BlockRef> blocks{s.get_block(0), s.get_block(1), s.get_block(2)};
    const LoopRef rows = s.get_loops(blocks[2])[0];
    for (const BlockRef block : {blocks[1], blocks[0]}) {
      s.set_scope(block, kResult, Scope::kRegister);
      s.compute_at(block, rows);
    }
    for (const BlockRef block : blocks) {
      const std::vector<LoopRef> loops = s.get_loops(block);
      const bool swaps = is_interleaved && block == blocks[2];
      const std::vector<LoopRef> parts =
          s.split(loops.back(), swaps ? std::vector<int64_t>{32, 2} : std::vector<int64_t>{2, 32});
      s.reorder({parts[swaps ? 1 : 0], loops.size() > 2 ? loops[1] : parts[swaps ? 0 : 1]});
      s.bind(parts[swaps ? 1 : 0], Unit::kCluster);
    }
    s.bind(rows, Unit::kGrid);
    for (const Postproc& postproc : default_postprocs()) postproc(s);
    return s;
  };
  EXPECT_TRUE(is_right_in_simulator(lowered(false), {}, 2));
  EXPECT_THAT([&] { lowered(true); }, ::testing::ThrowsMessage<ScheduleError>(
                                          HasSubstr("E passes from one CTA to another")));
}

TEST(RowReductionsGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Target target = resolve_target("cuda");
  if (target.arch != hopper().arch) GTEST_SKIP() << "no wgmma";
  expect_row_cases(target, 2, false);
}

TEST(RowReductionsGpu, ExchangeOverSeveralWaves) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Target target = resolve_target("cuda");
  if (target.arch != hopper().arch) GTEST_SKIP() << "no wgmma";
  for (const std::string_view rows : {kLayerNormRows, kRmsNormRows}) {
    const Workload workload = with_epilogue(rows, "= 12000", "= 520", 16);
    EXPECT_TRUE(is_right_on_device(derived(workload, choosing({}), target)));
  }
}

}  // namespace
}  // namespace tilewright::testing
