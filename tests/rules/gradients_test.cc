// The gradients of a convolution, which are products with other windows than the convolution's.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/evaluate.h"
#include "runtime/device.h"
#include "simulate/simulate.h"
#include "tests/support/checking.h"
#include "tests/support/tensors.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;

/// Of a 2 x 2 filter, over 32 images that give 3 x 3 results each.
std::string filter_gradient(int64_t stride) {
  return fmt::format(R"(
    size S = {}
    input dY: bf16[32, 3, 3, 8]
    input X: bf16[32, 3 * S, 3 * S, 64]
    output dW: bf16[k: 8, r: 2, s: 2, c: 64] = sum(n: 32, y: 3, x: 3)
      dY[n, y, x, k] * pad(X[n, S * y + r - 1, S * x + s - 1, c], 0))",
                     stride);
}

/// Of a 3 x 3 filter of stride 2, with the rows and the columns split by residue.
constexpr std::string_view kStridedInputGradient = R"(
  input dY: bf16[2, 3, 3, 32]
  input W: bf16[32, 3, 3, 64]
  output dX: bf16[n: 2, y1: 3, y0: 2, x1: 3, x0: 2, c: 64] = sum(r: 2, s: 2, k: 32)
    pad(dY[n, y1 + 1 - r, x1 + 1 - s, k], 0) * pad(W[k, 2 * r + y0 - 1, 2 * s + x0 - 1, c], 0))";

/// The same as it is defined, for an image of odd sides. Its residues take 1, 2 and 4 taps.
constexpr std::string_view kSelectedInputGradient = R"(
  input dY: bf16[2, 4, 4, 32]
  input W: bf16[32, 3, 3, 64]
  output dX: bf16[n: 2, y: 7, x: 7, c: 64] = sum(r: 3, s: 3, k: 32)
    select((y + 1 - r) % 2 == 0 and (x + 1 - s) % 2 == 0,
           pad(dY[n, (y + 1 - r) / 2, (x + 1 - s) / 2, k], 0) * W[k, r, s, c], 0))";

/// In the first three, each tile spans several taps. The first has a ragged N, and both filters a
/// ragged K.
std::vector<Schedule> gradient_schedules() {
  return {derived(parse(filter_gradient(1)), choosing({{"width", "192"}, {"split", "2"}})),
          derived(parse(filter_gradient(2)), choosing({{"rows", "second"}, {"cluster", "1x1"}})),
          derived(parse(kStridedInputGradient), choosing({{"width", "256"}})),
          derived(parse(kSelectedInputGradient), choosing({{"window", "trimmed"}})),
          derived(parse(kSelectedInputGradient), choosing({{"window", "whole"}}))};
}

TEST(Gradients, LoadBothOperandsByTma) {
  for (const Schedule& schedule : gradient_schedules()) {
    EXPECT_THAT(schedule.ir(), HasSubstr("tile as tma_load_im2col<")) << summary_of(schedule);
    EXPECT_THAT(schedule.ir(), HasSubstr("tile as tma_load<")) << summary_of(schedule);
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(GradientsGpu, LoadBothOperandsByTma) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const Schedule& schedule : gradient_schedules()) EXPECT_TRUE(is_right_on_device(schedule));
}

TEST(Gradients, ATileSkipsTheTapsThatItsResidueLacks) {
  const std::string ir = derived(parse(kSelectedInputGradient), choosing({})).ir();
  EXPECT_THAT(ir, ::testing::ContainsRegex("for r < 2  if [^\n]*\n *for s < 2  if "));
}

TEST(Gradients, AnInfinityReachesOnlyTheResultsOfItsTaps) {
  const Workload workload = parse(kSelectedInputGradient);
  std::vector<Tensor> inputs{filled(bf16, {2, 4, 4, 32}, 1), filled(bf16, {32, 3, 3, 64}, 1)};
  inputs[0].set(5 * 32, Scalar::of(bf16, std::numeric_limits<double>::infinity()));
  const std::vector<double> wanted =
      numbers_in(evaluate(impl_of(workload).program, inputs, {}).at(0));
  for (const char* window : {"trimmed", "whole"}) {
    const kir::Plan plan = plan_of(derived(workload, choosing({{"window", window}})));
    EXPECT_EQ(numbers_in(simulate(plan, inputs).at(0)), wanted) << window;
  }
}

TEST(Gradients, ADeepSumIsSplitOverAllSms) {
  const Schedule schedule =
      derived(parse("matmul m=64 n=576 k=100352 layout=tn"),
              choosing({{"width", "192"}, {"split", "44"}, {"cluster", "1x1"}}));
  EXPECT_EQ(plan_of(schedule).kernels.at(0).ctas.as_int(), 132);
}

}  // namespace
}  // namespace tilewright::testing
