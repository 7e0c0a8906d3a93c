// hoist_factors, rebase, rolling_update and trim, against the evaluator.

#include <gmock/gmock.h>

#include <cmath>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "ir/verify.h"
#include "tests/support/attention_schedule.h"
#include "tests/support/tensors.h"

namespace tilewright::testing {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// A softmax's denominator and a mean under its weights, which are both stored.
std::string weighted_mean(std::string_view score, std::string_view allowance = "allow rescale") {
  return fmt::format(R"({0}
    input X: f32[4, 12]
    input V: f32[12]
    let Raw: f32[i: 4, j: 12] = X[i, j]
    let Top: f32[i: 4] = amax(j: 12) {1}
    let Total: f32[i: 4] = sum(j: 12) exp({1} - Top[i])
    let Mean: f32[i: 4] = sum(j: 12) exp({1} - Top[i]) / Total[i] * V[j]
    output Y: f32[i: 4, k: 3] = select(k == 0, Top[i], select(k == 1, Total[i], Mean[i])))",
                     allowance, score);
}

/// Returns the loop over tiles of 3 columns, into which the reductions have been rolled.
LoopRef roll_mean(Schedule& s) {
  s.hoist_factors(block_named(s, "Mean"));
  const BlockRef weights = s.rebase(block_named(s, "Top"));
  const LoopRef tiles = s.split(s.get_loops(block_named(s, "Raw"))[1], {kRest, 3})[0];
  s.rolling_update({block_named(s, "Top_term"), block_named(s, "Top_unscaled"), weights,
                    block_named(s, "Total_rebased"), block_named(s, "Mean_unscaled_rebased")},
                   tiles);
  return tiles;
}

void expect_same_mean(const Schedule& s, const std::function<double(int, int)>& score) {
  std::vector<double> scores(48);
  for (int at = 0; at < 48; ++at) scores[at] = score(at / 12, at % 12);
  const std::vector<Tensor> inputs{tensor_of(f32, {4, 12}, scores),
                                   tensor_of(f32, {12}, {3, -1, 4, 1, -5, 9, 2, -6, 5, 3, -5, 8})};
  verify(program_of(s));
  const auto actual = numbers_in(evaluate(program_of(s), inputs, {}).at(0));
  const auto wanted = numbers_in(evaluate(impl_of(s.workload()).program, inputs, {}).at(0));
  for (size_t at = 0; at < wanted.size(); ++at) {
    EXPECT_THAT(actual[at], ::testing::NanSensitiveDoubleNear(wanted[at], 1e-5)) << at << s.ir();
  }
}

void expect_refusal(const std::function<void()>& step, const char* message) {
  EXPECT_THAT(step, ::testing::ThrowsMessage<ScheduleError>(::testing::HasSubstr(message)));
}

TEST(RollingUpdate, KeepsTheResultOfAnyRow) {
  for (const char* score : {"Raw[i, j]", "Raw[i, j] * 0.5", "Raw[i, j] / 4", "Raw[i, j] * -2"}) {
    Schedule s(parse(weighted_mean(score)), "sm_90");
    roll_mean(s);
    expect_same_mean(s, [](int i, int j) { return (i - 1.5) * j; });
    expect_same_mean(s, [](int i, int j) { return 10'000 + ((i + j) % 5); });
    expect_same_mean(s, [](int i, int j) { return j < 4 * i ? kHidden : j; });
    expect_same_mean(s, [](int i, int j) { return j == 3 * i ? 1e38 : -1e38; });
    expect_same_mean(s, [](int i, int j) { return i == 1 && j == 7 ? std::nan("") : j; });
    expect_same_mean(s, [](int i, int j) { return i == 2 && j == 4 ? -kHidden : j; });
  }
}

TEST(RollingUpdate, TakesTheLowestNumberForOneLikeAnyOther) {
  Schedule s(parse(weighted_mean("Raw[i, j]")), "sm_90");
  roll_mean(s);
  expect_same_mean(s, [](int i, int j) {
    return j < 3 * i ? kHidden : static_cast<double>(std::numeric_limits<float>::lowest());
  });
}

TEST(Trim, SkipsWhatAMaskHidesAtEitherEnd) {
  Schedule s(parse(weighted_mean("select(j > 3 * i + 1 or j < 3 * i - 2, -inf, Raw[i, j])")),
             "sm_90");
  s.trim(roll_mean(s));
  EXPECT_THAT(s.ir(), ::testing::ContainsRegex("for j0 < 4  if [^\n]* and "));
  expect_same_mean(s, [](int i, int j) { return (i * j) % 7; });
}

TEST(Trim, LeavesALoopWhoseMaskedTermsCount) {
  for (const char* score : {"select(j <= 3 * i, Raw[i, j], -100)",
                            "select(j <= 3 * i or Raw[i, j] > 0, Raw[i, j], -inf)"}) {
    Schedule s(parse(weighted_mean(score)), "sm_90");
    s.trim(roll_mean(s));
    EXPECT_THAT(s.ir(), ::testing::HasSubstr("for j0 < 4\n"));
  }
}

TEST(Trim, SkipsAZeroWeightOnlyUnderRescale) {
  for (const bool rescales : {false, true}) {
    Schedule s(parse(fmt::format(R"({}
      input V: f32[12]
      let Sum: f32[i: 4] = sum(j: 12) select(j <= i, 2.0, 0.0) * V[j]
      output Y: f32[i: 4] = Sum[i])",
                                 rescales ? "allow rescale" : "")),
               "sm_90");
    const LoopRef tiles = s.split(s.get_loops(s.get_block(0))[1], {kRest, 3})[0];
    s.decompose_reduction(s.get_block(0), tiles);
    s.trim(tiles);
    EXPECT_EQ(s.ir().find("for j0 < 4  if") != std::string::npos, rescales);
  }
}

TEST(Rescale, IsRefusedWhereItWouldChangeMoreThanIsAllowed) {
  Schedule plain(parse(weighted_mean("Raw[i, j]", "")), "sm_90");
  expect_refusal([&] { plain.hoist_factors(block_named(plain, "Mean")); },
                 "does not allow rescale");
  expect_refusal([&] { plain.rebase(block_named(plain, "Top")); }, "does not allow rescale");

  Schedule s(parse(R"(allow rescale
    size N in 0..9
    input X: f32[4, 12]
    input Z: f32[N]
    let Top: f32[i: 4] = amax(j: 12) X[i, j]
    let Other: f32[i: 4] = sum(j: 12) exp(X[i, 11 - j] - Top[i])
    let Square: f32[i: 4] = sum(j: 12) exp(X[i, j] - Top[i]) * exp(X[i, j] - Top[i])
    let Empty: f32[i: 4] = sum(j: N) Z[j] / Top[i]
    output Y: f32[i: 4] = Other[i] + Square[i] + Empty[i])"),
             "sm_90");
  expect_refusal([&] { s.rebase(block_named(s, "Top")); }, "no sum has a factor exp(x - m)");
  expect_refusal([&] { s.rebase(block_named(s, "Other")); }, "is no maximum of floats");
  expect_refusal([&] { s.hoist_factors(block_named(s, "Other")); }, "no computed factor");
  expect_refusal([&] { s.hoist_factors(block_named(s, "Empty")); }, "may have no terms");
}

TEST(Rescale, MovesNothingThroughARoundingThatCouldOverflow) {
  const auto hoist = [](std::string_view type, std::string_view numerator) {
    Schedule s(parse(fmt::format(R"(allow rescale
      input X: f32[4, 12]
      input Keep: f16[12]
      let Top: f32[i: 4] = amax(j: 12) X[i, j]
      let Total: f32[i: 4] = sum(j: 12) {1}
      let Mean: f32[i: 4] = sum(j: 12) {0}({1} / Total[i]) * X[i, j]
      output Y: f32[i: 4] = Mean[i] + Top[i])",
                                 type, numerator)),
               "sm_90");
    s.hoist_factors(block_named(s, "Mean"));
  };
  EXPECT_NO_THROW(hoist("bf16", "X[i, j]"));
  EXPECT_NO_THROW(hoist("f16", "exp(X[i, j] - Top[i])"));
  EXPECT_NO_THROW(hoist("f16", "exp(X[i, j] - Top[i]) * Keep[j]"));
  expect_refusal([&] { hoist("f16", "X[i, j]"); }, "free to move");
  expect_refusal([&] { hoist("f16", "exp(X[i, j])"); }, "free to move");
  expect_refusal([&] { hoist("f16", "exp(X[i, j] - Top[i]) * X[i, j]"); }, "free to move");
  expect_refusal([&] { hoist("e4m3", "exp(X[i, j] - Top[i])"); }, "free to move");
}

TEST(RollingUpdate, IsRefusedWhereAValueNeedsTheWholeRow) {
  Schedule s(parse(weighted_mean("Raw[i, j]")), "sm_90");
  const BlockRef weights = s.rebase(block_named(s, "Top"));
  const LoopRef tiles = s.split(s.get_loops(block_named(s, "Raw"))[1], {kRest, 3})[0];
  std::vector<BlockRef> blocks{block_named(s, "Top_term"), block_named(s, "Top_unscaled"), weights,
                               block_named(s, "Total_rebased")};
  expect_refusal([&] { s.rolling_update(blocks, tiles); }, "needed against the whole maximum");
  blocks.push_back(block_named(s, "Mean_rebased"));
  expect_refusal([&] { s.rolling_update(blocks, tiles); }, "block Total must run after");
}

}  // namespace
}  // namespace tilewright::testing
