#include "search/measure/worker/vendor/unfused_baseline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "search/measure/candidate.h"
#include "search/measure/check.h"
#include "simulate/simulate.h"

namespace tilewright::test {
namespace {

constexpr std::string_view kTwoProducts = R"(
  input X: f16[8, 12]
  input Gate: f16[16, 12]
  input Up: f16[12, 16]
  let G: f16[i: 8, j: 16] = sum(k: 12) X[i, k] * Gate[j, k]
  let U: f32[i: 8, j: 16] = sum(k: 12) Up[k, j] * X[i, k]
)";

std::optional<worker::UnfusedBaseline> with_ending(const std::string& ending) {
  return worker::unfused_baseline(parse(std::string(kTwoProducts) + ending),
                                  *architecture("sm_90"));
}

TEST(UnfusedBaseline, ItsPartsComputeTheProgram) {
  const std::string ending = "output Y: f16[i: 8, j: 16] = relu(f32(G[i, j])) * U[i, j]";
  const std::optional<worker::UnfusedBaseline> parts = with_ending(ending);
  ASSERT_TRUE(parts);
  ASSERT_EQ(parts->matmuls.size(), 2);

  const Workload whole = parse(std::string(kTwoProducts) + ending);
  const std::vector<Tensor> inputs =
      inputs_from(computation_of(whole)->check_cases({}, 1).front(), impl_of(whole).program, {});
  std::vector<Tensor> tensors = inputs;
  for (const auto& [a, b, preset] : parts->matmuls) {
    tensors.push_back(evaluate(impl_of(preset).program, std::array{inputs[a], inputs[b]}).at(0));
  }
  const Candidate rest = worker::elementwise_kernel(parts->rest, *architecture("sm_90"));
  EXPECT_EQ(simulate(rest.plan, tensors), evaluate(impl_of(whole).program, inputs));
  EXPECT_THAT(rest.binary.ptx, ::testing::HasSubstr("st.global.v4"));
}

TEST(UnfusedBaseline, LeavesOtherProgramsWhole) {
  EXPECT_FALSE(with_ending("output Y: f32[i: 8] = sum(j: 16) f32(G[i, j]) * U[i, j]"));
  EXPECT_FALSE(with_ending("output Y: f32[i: 8, j: 16] = f32(G[i, 15 - j]) * U[i, j]"));
  EXPECT_FALSE(worker::unfused_baseline(parse("matmul m=8 n=8 k=8"), *architecture("sm_90")));
}

}  // namespace
}  // namespace tilewright::test
