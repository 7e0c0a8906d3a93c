// The rules for all but tiled products: what they fuse, and that it is right.

#include <gmock/gmock.h>

#include <filesystem>
#include <regex>

#include "frontend/workload_file.h"
#include "ir/kernel_print.h"
#include "rules/rules.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "tests/support/checking.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {
namespace {

using Choices = std::map<std::string, std::string>;

Workload sample_file(const std::string& name, std::vector<std::string> sizes = {}) {
  sizes.insert(sizes.begin(), in_source_tree("workloads/" + name + ".tw"));
  return read_tasks(sizes).tasks().at(0).workload();
}

/// Also fails if a named decision is never asked.
Schedule derived_with(const Workload& workload, const Choices& choices = {}) {
  Schedule schedule = derived(workload, choosing(choices));
  const std::vector<Decision> taken = decisions_of(state_of(schedule).trace);
  for (const auto& [name, choice] : choices) {
    EXPECT_EQ(std::ranges::count(taken, name, &Decision::name), 1) << name;
  }
  return schedule;
}

int64_t kernels_of(const Schedule& schedule) { return std::ssize(program_of(schedule).body); }

/// The places at which the plan reads X in vectors of 8, and those at which it reads X otherwise.
std::pair<int64_t, int64_t> reads_of_x(const Schedule& schedule) {
  const std::string plan = kir::to_string(plan_of(schedule));
  const auto matches = [&](const char* pattern) -> int64_t {
    const std::regex regex(pattern);
    return std::distance(std::sregex_iterator(plan.begin(), plan.end(), regex), {});
  };
  const int64_t vectors = matches(R"(move 8 to \S+\s+from X\[)");
  return {vectors, matches(R"(\bX\[)") - vectors};
}

constexpr const char* kAddAndNorm = R"(
  input X: f16[5, 520]
  input R: f16[5, 520]
  output H: f16[i: 5, j: 520] = X[i, j] + R[i, j]
  let Sum: f32[i: 5] = sum(j: 520) H[i, j]
  output Mean: f32[i: 5] = Sum[i] / 520
  let Spread: f32[i: 5] = sum(j: 520) (H[i, j] - Mean[i]) * (H[i, j] - Mean[i])
  output Y: f16[i: 5, j: 520] = (H[i, j] - Mean[i]) * rsqrt(Spread[i] / 520 + 1e-5))";

constexpr const char* kTwinSums = R"(
  input X: f16[5120, 64]
  input G: f16[5120, 64]
  output A: f32[j: 64] = sum(i: 5120) G[i, j] * (X[i, j] - 1)
  output B: f32[j: 64] = sum(i: 5120) G[i, j])";

constexpr const char* kGroupNorm = R"(
  input X: f16[2, 3, 10, 28]
  let S: f32[n: 2, g: 3] = sum(y: 10, x: 28) X[n, g, y, x] * X[n, g, y, x]
  output Y: f16[n: 2, g: 3, y: 10, x: 28] = X[n, g, y, x] * rsqrt(S[n, g]))";

constexpr const char* kSeparableFilter = R"(
  input X: f32[12, 16]
  let H: f32[y: 12, x: 16] = sum(s: 3) pad(X[y, x + s - 1], 0)
  output Y: f32[y: 12, x: 16] = amax(r: 3) pad(H[y + r - 1, x], -inf))";

constexpr const char* kPoolWithTwoOutputs = R"(
  input X: f16[9, 9, 16]
  let S: f32[y: 7, x: 7, c: 16] = sum(r: 3, s: 3) X[y + r, x + s, c]
  output A: f16[y: 7, x: 7, c: 16] = relu(S[y, x, c])
  output B: i8[c: 16, y: 7, x: 7] = S[y, x, c] * 2)";

struct FusionCase {
  Workload workload;
  Choices choices;
  int64_t kernels = 1;
  std::vector<int64_t> sizes;
};

std::vector<FusionCase> fusion_cases() {
  const Workload depthwise =
      parse("conv2d n=2 h=9 w=10 c=16 k=16 groups=16 r=3 s=3 pad=1 epilogue=bias,relu");
  const Workload long_rows = sample_file("softmax", {"M=2", "N=5000"});
  return {
      {sample_file("softmax", {"M=3", "N=1024"}), {{"row_threads", "64"}}},
      {sample_file("softmax", {"M=3", "N=1001"}), {{"inline_E", "yes"}, {"row", "registers"}}},
      {sample_file("softmax", {"M=1..9", "N=72"}), {{"rows_in_cta", "4"}}, 1, {6}},
      {sample_file("rms_norm", {"M=3", "N=1..900"}), {}, 1, {333}},
      {long_rows,
       {{"inline_E", "yes"}, {"row", "reread"}, {"vector", "4"}, {"row_threads", "256"}}},
      {long_rows, {{"inline_E", "yes"}, {"parts", "4"}, {"parts#2", "4"}}, 5},
      {parse(kAddAndNorm), {{"row", "registers"}}},
      {parse(kGroupNorm)},
      {parse(kTwinSums), {{"parts", "64"}, {"unrolled_terms", "16"}}, 2},
      {parse("input X: i8[3000]\noutput S: i32[] = sum(i: 3000) X[i]")},
      {parse("input X: f32[200, 8]\noutput S: f32[j: 8] = amin(i: 200) X[i, j]"),
       {{"parts", "8"}},
       2},
      {parse("matmul m=1 n=9 k=520 layout=nt epilogue=bias,relu"), {{"product", "direct"}}},
      {sample_file("max_pool", {"B=1", "H=5", "C=8"}), {{"side_x", "4"}}},
      {depthwise, {{"side_x", "4"}, {"side_y", "2"}, {"unrolled_terms", "9"}}},
      {depthwise, {{"side_x", "8"}, {"unrolled_terms", "3"}}},
      {parse(kSeparableFilter), {{"compute_H", "in_thread"}}},
      {parse(kSeparableFilter), {{"compute_H", "own_kernel"}}, 2},
      {parse(kPoolWithTwoOutputs)},
      {parse("input X: f16[24, 40]\noutput Y: f16[i: 40, j: 24] = X[j, i]"), {{"side_i", "8"}}},
  };
}

TEST(Fusion, MakesTheKernelsThatItShouldAndTheyAreRight) {
  for (const FusionCase& item : fusion_cases()) {
    const Schedule schedule = derived_with(item.workload, item.choices);
    EXPECT_EQ(kernels_of(schedule), item.kernels) << summary_of(schedule);
    EXPECT_TRUE(is_right_in_simulator(schedule, item.sizes));
  }
}

TEST(FusionGpu, IsRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const FusionCase& item : fusion_cases()) {
    EXPECT_TRUE(is_right_on_device(derived_with(item.workload, item.choices), item.sizes));
  }
}

TEST(Fusion, TwinSumsStepThroughTheirTermsTogether) {
  const Schedule schedule =
      derived_with(parse(kTwinSums), {{"parts", "64"}, {"unrolled_terms", "16"}});
  std::vector<BlockSite> readers = blocks_of(program_of(schedule));
  std::erase_if(readers,
                [&](const BlockSite& block) { return !block->combine || block.nest != 0; });
  ASSERT_EQ(readers.size(), 2U) << summary_of(schedule);
  const auto shared = std::ranges::mismatch(readers[0].loops, readers[1].loops).in1;
  EXPECT_EQ(shared[-1]->extent, 5) << "80 terms, in rounds of 16";
}

TEST(Fusion, ReadsAnInputOnceAndInWholeVectors) {
  for (const Workload& workload :
       {sample_file("softmax"), sample_file("rms_norm"), sample_file("rms_norm", {"N=5000"}),
        sample_file("max_pool"),
        parse("conv2d n=32 h=56 w=56 c=128 k=128 groups=128 r=3 s=3 pad=1"),
        parse("input X: f16[1000, 91]\noutput Y: f16[i: 1000, j: 91] = relu(X[i, j])")}) {
    const Schedule schedule = derived_with(workload);
    EXPECT_EQ(kernels_of(schedule), 1) << summary_of(schedule);
    EXPECT_THAT(reads_of_x(schedule), ::testing::Pair(1, 0)) << summary_of(schedule);
  }
}

TEST(Fusion, ReadsARowAgainIfNoRegistersHoldIt) {
  const Schedule schedule = derived_with(sample_file("rms_norm", {"N=200000"}));
  EXPECT_EQ(kernels_of(schedule), 1);
  EXPECT_THAT(reads_of_x(schedule), ::testing::Pair(2, 0));
}

TEST(Fusion, KeepsApartBlocksWhoseRowsNeedOneAnother) {
  const Schedule schedule = derived_with(parse(R"(
    input X: f32[4, 256]
    let S: f32[i: 4] = sum(j: 256) X[i, j]
    output Y: f32[i: 4, j: 256] = X[i, j] - S[3 - i])"));
  EXPECT_EQ(kernels_of(schedule), 2);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

/// The names of the blocks that auto_inline leaves, and then of the decisions that it took.
std::string after_inlining(const std::string& text, const Choices& choices = {}) {
  Schedule schedule = make_schedule(parse(text), hopper(), choosing(choices));
  apply_rules(schedule, {auto_inline});
  std::string names;
  for (const BlockSite& block : blocks_of(program_of(schedule))) names += block->name + " ";
  for (const Decision& taken : decisions_of(state_of(schedule).trace)) names += taken.name + "?";
  return names;
}

TEST(AutoInline, AsksOnlyWhereWorkWouldRepeat) {
  const auto product_of = [](const std::string& factor) {
    return "input X: f32[8, 8]\nlet T: f32[i: 8, k: 8] = " + factor +
           "\nlet P: f32[i: 8, j: 8] = sum(k: 8) T[i, k] * X[k, j]"
           "\nlet Q: f32[i: 8, j: 8] = relu(P[i, j])\nlet R: f32[i: 8, j: 8] = Q[i, j] + 1"
           "\noutput Y: f32[i: 8, j: 8] = R[i, j] * R[j, i]";
  };
  EXPECT_EQ(after_inlining(product_of("pad(X[k - 1, i], 0)")), "P R Y ");
  EXPECT_EQ(after_inlining(product_of("exp(X[i, k])")), "T P R Y inline_T?");
  EXPECT_EQ(after_inlining(product_of("exp(X[i, k])"), {{"inline_T", "yes"}}), "P R Y inline_T?");
}

TEST(AutoInline, LeavesABlockThatIsMarkedForTensorizing) {
  Schedule schedule(parse(R"(
    input X: f32[8]
    let T: f32[i: 8] = X[i] + 1
    output Y: f32[i: 8] = T[i])"),
                    "sm_90");
  schedule.blockize(schedule.get_loops(schedule.get_block(1))[0]);
  apply_rules(schedule, {auto_inline});
  EXPECT_EQ(kernels_of(schedule), 2);
}

TEST(DefaultRules, ScheduleEverySampleOnEveryTarget) {
  int64_t samples = 0;
  for (const auto& file : std::filesystem::directory_iterator(in_source_tree("workloads"))) {
    if (file.path().extension() != ".tw") continue;
    ++samples;
    for (const char* name : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_90"}) {
      EXPECT_NO_THROW(derived(sample_file(file.path().stem()), {}, *architecture(name)))
          << file.path() << " on " << name;
    }
  }
  EXPECT_GE(samples, 10);
}

TEST(DefaultRules, OfferADependentLaunchOnceAndOnlyWhereThereIsOne) {
  const Workload workload = parse(kSeparableFilter);
  const Schedule schedule = derived_with(workload, {{"launch", "dependent"}});
  EXPECT_TRUE(program_of(schedule).dependent_launch);
  EXPECT_THAT(summary_of(schedule), ::testing::Not(::testing::HasSubstr("launch#2")));
  EXPECT_FALSE(program_of(derived(workload, {}, *architecture("sm_89"))).dependent_launch);
}

TEST(DefaultRules, NameTheFamilyThatCannotTakeAProduct) {
  const auto apply = [](const std::string& family) {
    Schedule schedule(parse("matmul m=64 n=64 k=64"), "sm_90");
    apply_rules(schedule, default_rules(hopper(), {family}));
  };
  using ::testing::HasSubstr;
  using ::testing::ThrowsMessage;
  EXPECT_THAT([&] { apply("vnni"); }, ThrowsMessage<ScheduleError>(HasSubstr("has none of them")));
  EXPECT_THAT([&] { apply("amx"); }, ThrowsMessage<InputError>(HasSubstr("unknown intrinsic")));
}

}  // namespace
}  // namespace tilewright::testing
