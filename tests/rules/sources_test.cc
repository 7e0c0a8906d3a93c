// Epilogues whose sources are fetched into shared memory during the mainloop.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/device.h"
#include "search/cost/analytical_model.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

/// A layer with a bias, a scale for each row, a residual and a mask.
std::string masked_layer(std::string_view rows, int64_t n, int64_t k,
                         std::string_view residual = "f16", std::string_view mask = "f16") {
  return fmt::format(R"(
    size M {0}
    input X: f16[M, {2}]
    input W: f16[{1}, {2}]
    input B: f16[{1}]
    input S: f32[M]
    input R: {3}[M, {1}]
    input Mask: {4}[M, {1}]
    let P: f32[i: M, j: {1}] = sum(k: {2}) X[i, k] * W[j, k]
    output Y: f16[i: M, j: {1}] =
      select(f32(Mask[i, j]) <= 0.0, 0.0, (P[i, j] + B[j]) * S[i] + R[i, j]))",
                     rows, n, k, residual, mask);
}

constexpr const char* kResidualConvolution = R"(
  input X: f16[3, 7, 7, 32]
  input W: f16[40, 2, 2, 32]
  input B: f32[40]
  input R: f16[3, 7, 7, 40]
  let C: f32[n: 3, y: 7, x: 7, o: 40] = sum(r: 2, s: 2, c: 32)
    pad(X[n, y + r - 1, x + s - 1, c], 0) * W[o, r, s, c]
  output Y: f16[n: 3, y: 7, x: 7, o: 40] = relu(C[n, y, x, o] + B[o] + R[n, y, x, o]))";

constexpr const char* kBatchWithTransposedSource = R"(
  input X: f16[3, 72, 40]
  input W: f16[3, 56, 40]
  input B: f16[3, 56]
  input R: f16[56, 72]
  let P: f32[b: 3, i: 72, j: 56] = sum(k: 40) X[b, i, k] * W[b, j, k]
  output Y: f32[b: 3, i: 72, j: 56] = P[b, i, j] + B[b, j] + R[j, i])";

struct SourceCase {
  std::string workload;
  std::map<std::string, std::string> choices;
  std::vector<int64_t> sizes;
};

/// Each CTA has several tiles, so that a fetch meets the epilogue before it.
std::vector<SourceCase> source_cases() {
  return {
      {masked_layer("= 300", 136, 72), {{"width", "48"}, {"cluster", "2x1"}}},
      {masked_layer("= 300", 136, 40), {{"warpgroups", "1"}, {"turns", "2"}, {"width", "32"}}},
      {masked_layer("= 200", 80, 40, "f32", "i8"),
       {{"rows", "second"}, {"width", "40"}, {"store", "direct"}}},
      {masked_layer("in 1..300", 72, 40),
       {{"rows", "second"}, {"width", "64"}, {"tiles", "balanced"}},
       {171}},
      {kResidualConvolution, {{"warpgroups", "1"}, {"split", "1"}}},
      {kBatchWithTransposedSource, {{"width", "32"}}},
  };
}

Schedule with_fetches(SourceCase each) {
  each.choices.emplace("fetched", "all");
  return derived(parse(each.workload), choosing(each.choices), with_processors(2));
}

TEST(Sources, AreFetchedBeforeTheMainloopAndAwaitedAfterIt) {
  for (const SourceCase& each : source_cases()) {
    SCOPED_TRACE(each.workload);
    const Schedule schedule = with_fetches(each);
    const std::string lowered =
        lowered_after(state_of(schedule).program, hopper(), "commit_async_groups");
    EXPECT_LT(lowered.rfind("cp_async<"), lowered.find("wgmma<"));
    EXPECT_THAT(lowered.substr(lowered.rfind("wgmma<")), ::testing::HasSubstr("wait copy"));
    EXPECT_TRUE(is_right_in_simulator(schedule, each.sizes));
    EXPECT_EQ(source_of(saved_and_replayed(schedule)), source_of(schedule));
  }
}

TEST(SourcesGpu, AreFetchedRightly) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const SourceCase& each : source_cases()) {
    EXPECT_TRUE(is_right_on_device(with_fetches(each), each.sizes));
  }
}

TEST(Sources, CostLessIfFetched) {
  const auto seconds = [](const char* fetched) {
    const Schedule schedule = derived(parse(masked_layer("= 8192", 1024, 512)),
                                      choosing({{"width", "128"}, {"fetched", fetched}}));
    return estimate(state_of(schedule).program, hopper(), {}).seconds;
  };
  EXPECT_LT(seconds("all"), 0.9 * seconds("none"));
}

TEST(Sources, RandomSchedulesAreRight) {
  const std::vector<SourceCase> cases = source_cases();
  int fetching = 0;
  for (int seed = 0; seed < 18; ++seed) {
    Random random(seed);
    const SourceCase& each = cases[seed % cases.size()];
    const Chooser chooser = [&](std::string_view name, std::span<const std::string> options) {
      if (name == "group" || name == "split") return size_t{0};
      if (name == "fetched") return 1 + at_random(random)(name, options.subspan(1));
      return at_random(random)(name, options);
    };
    try {
      const Schedule schedule = derived(parse(each.workload), chooser, with_processors(4));
      EXPECT_TRUE(is_right_in_simulator(schedule, each.sizes)) << "seed " << seed;
      fetching += schedule.ir().find("cp_async<") != std::string::npos ? 1 : 0;
    } catch (const ScheduleError& error) {
      RecordProperty(fmt::format("refused_{}", seed), error.what());
    }
  }
  EXPECT_GE(fetching, 16);
}

}  // namespace
}  // namespace tilewright::testing
