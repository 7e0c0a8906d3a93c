// The tiling of chains for a CPU: what it keeps in memory, and that it is right on this one.

#include <gmock/gmock.h>

#include <regex>

#include "search/cost/analytical_model.h"
#include "tests/support/cpu_checking.h"
#include "tests/support/random_chain.h"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

Workload edited(const Workload& workload, const std::string& pattern, const std::string& with) {
  return parse(std::regex_replace(workload.text(), std::regex(pattern), with));
}

Workload f32_heads(const std::string& name, int64_t heads, int64_t queries, int64_t keys) {
  return edited(cpu_sample(name, {"B=1", fmt::format("H={}", heads), fmt::format("Q={}", queries),
                                  fmt::format("S={}", keys), "D=20"}),
                "bf16", "f32");
}

Target avx2_with(int64_t cores) {
  Target target = *architecture("avx2");
  target.processors = cores;
  return target;
}

TEST(CpuChain, IsRightOnEachVariant) {
  const Workload plain = f32_heads("attention", 2, 35, 150);
  const Workload causal = f32_heads("attention_causal", 1, 70, 130);
  const std::vector<std::pair<Workload, std::vector<int64_t>>> variants{
      {plain, {}},
      {causal, {}},
      {edited(plain, "allow rescale", ""), {}},
      {edited(causal, "size ([QS]) = \\d+", "size $1 in 1..300"), {37, 140}},
      {edited(plain, R"(E\[b, h, i, j\] / Total\[b, h, i\])", "sigmoid(Score[b, h, i, j])"), {}},
      {cpu_sample("attention_bias", {"B=1", "H=4", "G=2", "Q=9", "S=140", "D=8"}), {}},
      {cpu_sample("attention_window", {"B=1", "H=1", "Q=150", "S=150", "D=8", "Window=20"}), {}},
      {cpu_sample("narrow_mlp", {"M=40", "D=12", "H=130"}), {}},
      {cpu_sample("linear_logsumexp", {"M=19", "N=700", "K=9"}), {}},
      {cpu_sample("linear_norm", {"M=19", "N=130", "K=9"}), {}}};
  for_each_seed(1, [&](Random& random) {
    for (const auto& [workload, sizes] : variants) {
      expect_right_on_cpu(workload, sizes, random, {{"group", "cpu_chain"}});
    }
  });
}

TEST(CpuChain, IsRightInTheSimulatorForEachWidthOfVector) {
  for_each_seed(6, [](Random& random) {
    const RandomProgram chain = random_chain(random);
    Target target = *architecture(random.pick(std::array{"portable", "avx2", "avx512"}));
    target.processors = random.between(1, 16);
    const auto fusing = [&](std::string_view name, std::span<const std::string> options) {
      return name == "group" ? 0 : at_random(random)(name, options);
    };
    try {
      EXPECT_TRUE(is_right_in_simulator(derived(parse(chain.text), fusing, target), chain.sizes));
    } catch (const Error& error) {
      ADD_FAILURE() << error.what() << "\n" << chain.text;
    }
  });
}

TEST(CpuChain, NeedsNoMoreWorkspaceForLongerRows) {
  const auto workspace = [](int64_t length) {
    const kir::Plan plan =
        plan_of(derived(f32_heads("attention", 2, length, length), choosing({}), avx2_with(2)));
    EXPECT_EQ(plan.kernels.size(), 1);
    EXPECT_EQ(std::ranges::count(plan.globals, BufferRole::kTemporary, &kir::Global::role), 1);
    return plan.kernels.at(0).shared_bytes;
  };
  EXPECT_EQ(workspace(1024), workspace(16384));
}

TEST(CpuChain, InterleavesTheTasksThatAMaskShortens) {
  const std::string loops =
      derived(f32_heads("attention_causal", 1, 1024, 1024), choosing({}), avx2_with(2)).ir();
  // The first core takes the even tiles of 128 rows, and the second the odd ones.
  EXPECT_THAT(loops, ContainsRegex(R"(for j0 < 11  if .*256 \* \(\w+ % 4\))"));
  EXPECT_THAT(loops, ContainsRegex(R"(for j0 < 11  if .*128 \* \(\w+ / 4\))"));
}

TEST(CpuChain, SplitsTheColumnWhereRowsAreFew) {
  const Schedule schedule =
      derived(f32_heads("attention", 1, 4, 601), choosing({{"split", "2"}}), avx2_with(2));
  EXPECT_THAT(schedule.ir(), HasSubstr("< 2  parallel"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(CpuChain, IsRankedAgainstSeparateKernels) {
  const auto seconds = [](const Workload& workload, const std::string& group) {
    const Target target = avx2_with(2);
    const Schedule schedule = derived(workload, choosing({{"group", group}}), target);
    return estimate(state_of(schedule).program, target, {}).seconds;
  };
  const Workload full = f32_heads("attention", 12, 1024, 1024);
  EXPECT_LT(seconds(full, "cpu_chain"), seconds(full, "apart"));
  EXPECT_LT(seconds(f32_heads("attention_causal", 12, 1024, 1024), "cpu_chain"),
            0.75 * seconds(full, "cpu_chain"));
  // Half of the lanes are idle.
  const Workload few_rows = f32_heads("attention", 12, 4, 4096);
  EXPECT_GT(seconds(few_rows, "cpu_chain"), seconds(few_rows, "apart"));
}

TEST(CpuChain, LeavesOneRowToSeparateKernels) {
  const Schedule schedule =
      derived(f32_heads("attention", 12, 1, 4096), choosing({}), avx2_with(2));
  EXPECT_GT(plan_of(schedule).kernels.size(), 1);
}

TEST(CpuChain, TransposesABiasInRegisters) {
  const Schedule schedule =
      derived(f32_heads("attention_bias", 1, 32, 104), choosing({}), avx2_with(1));
  EXPECT_THAT(schedule.ir(), HasSubstr("transpose<f32, 8>"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

}  // namespace
}  // namespace tilewright::testing
