// Group sums, as with scales by block; and reductions over groups of a row, as in quantising.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rules/statement_groups.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "tests/support/cpu_checking.h"
#include "tests/support/random_groups.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

using GroupChoices = std::map<std::string, std::string>;

bool is_one_kernel_in_registers(const Schedule& schedule) {
  const kir::Plan plan = plan_of(schedule);
  return plan.kernels.size() == 1 &&
         std::ranges::count(plan.globals, BufferRole::kTemporary, &kir::Global::role) == 0;
}

Workload small_fp8_blocks(const std::string& m) {
  return cpu_sample("fp8_blocks", {"M=" + m, "N=256", "K=512"});
}

struct GroupCase {
  Workload workload;
  std::vector<int64_t> sizes;
  GroupChoices choices;
};

std::vector<GroupCase> group_cases() {
  const GroupChoices swapped{{"rows", "second"}, {"warpgroups", "1"}, {"split", "2"}};
  const auto quantising = [](const std::string& name, std::vector<std::string> sizes) {
    return GroupCase{cpu_sample(name, std::move(sizes)), {}, {}};
  };
  return {{small_fp8_blocks("132"), {}, {{"scales", "tma"}}},
          {small_fp8_blocks("132"), {}, {{"scales", "ahead"}, {"repeats", "2"}}},
          {small_fp8_blocks("16"), {}, swapped},
          {small_fp8_blocks("1..200"), {37}, {}},
          {small_fp8_blocks("40"), {}, {{"group", "mma"}}},
          quantising("linear_quantise", {"M=70", "N=256", "K=64"}),
          quantising("norm_quantise", {"M=3", "N=896"})};
}

TEST(Groups, AreOneKernelThatIsRight) {
  for (const auto& [workload, sizes, choices] : group_cases()) {
    const Schedule schedule = derived(workload, choosing(choices));
    EXPECT_TRUE(is_one_kernel_in_registers(schedule)) << summary_of(schedule);
    EXPECT_EQ(partition_statements(impl_of(workload).program).size(), 1) << workload.text();
    EXPECT_TRUE(is_right_in_simulator(schedule, sizes));
  }
}

TEST(GroupsGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  for (const auto& [workload, sizes, choices] : group_cases()) {
    // The widest of these tiles spill, which makes them slow but no less right.
    const Schedule schedule = derived(workload, choosing(choices));
    const kir::Plan plan = plan_of(schedule);
    const Binary binary = compile_source(print_source(plan), plan.arch);
    EXPECT_TRUE(verdict(schedule, fault_on_device(workload, plan, binary, sizes)));
  }
}

TEST(GroupSums, ReadTheirScalesWhileTheProductRunsAndReleaseTheStageBeforeScaling) {
  const Schedule schedule = derived(cpu_sample("fp8_blocks"), choosing({{"cluster", "1x1"}}));
  const std::string text = lowered_after(program_of(schedule), hopper(), "commit_async_groups");
  size_t place = 0;
  for (const char* step :
       {"WScale_register_next[0] = WScale[", "wait full[", "commit mma", "= XScale_shared[",
        "WScale_register_next[0] = WScale[", "wait mma", "arrive empty[", "* XScale_register["}) {
    place = text.find(step, place);
    ASSERT_NE(place, std::string::npos) << step << " is missing or too early in\n" << text;
  }
}

TEST(GroupSums, CompileWithoutSpillsOrSerialisedProducts) {
  for (const char* repeats : {"1", "2"}) {
    const Schedule schedule =
        derived(cpu_sample("fp8_blocks"), choosing({{"repeats", repeats}, {"width", "128"}}));
    EXPECT_NO_THROW(fast_binary(plan_of(schedule))) << summary_of(schedule);
  }
}

TEST(GroupSums, NeedNoPlainTilingWhereOnlyAnIntrinsicIsAllowed) {
  const Target target = *architecture("sm_89");
  Schedule schedule = make_schedule(small_fp8_blocks("40"), target);
  apply_rules(schedule, default_rules(target, {"mma"}));
  EXPECT_THAT(schedule.ir(), HasSubstr("mma<e4m3"));
  EXPECT_EQ(program_of(schedule).body.size(), 1);
}

Workload dequantised_product(std::string_view allowance, std::string_view codes) {
  return parse(fmt::format(R"({0}
    input X: {1}[24, 256]
    input W: {1}[128, 256]
    input U: f32[24, 2]
    input V: f32[1, 2]
    let Xd: bf16[i: 24, k: 256] = X[i, k] * U[i, k / 128]
    let Wd: bf16[j: 128, k: 256] = W[j, k] * V[j / 128, k / 128]
    output Y: bf16[i: 24, j: 128] = sum(k: 256) Xd[i, k] * Wd[j, k])",
                           allowance, codes));
}

TEST(GroupSums, AreMadeOfOneSumOnlyUnderRescale) {
  for (const std::string codes : {"e4m3", "i8"}) {
    const Workload allowed = dequantised_product("allow rescale", codes);
    const Schedule schedule = derived(allowed, choosing({}));
    EXPECT_THAT(schedule.ir(), HasSubstr("wgmma<" + codes));
    EXPECT_TRUE(is_one_kernel_in_registers(schedule));
    EXPECT_TRUE(is_right_in_simulator(schedule, {}, kAllCases));
    EXPECT_THAT(scales_lacking_rescale(allowed, hopper()), IsEmpty());

    const Workload strict = dequantised_product("", codes);
    EXPECT_THAT(derived(strict, choosing({})).ir(), Not(HasSubstr("wgmma<" + codes)));
    EXPECT_THAT(scales_lacking_rescale(strict, hopper()),
                ElementsAre(HasSubstr("needs allow rescale")));
  }
}

TEST(GroupSums, FailTheCheckWithAnotherGroupsScale) {
  const Workload right = dequantised_product("allow rescale", "e4m3");
  std::string text = right.text();
  const std::string scale = "U[i, k / 128]";
  text.replace(text.find(scale), scale.size(), "U[i, 1 - k / 128]");
  EXPECT_NE(
      check_in_simulator(right, plan_of(derived(parse(text), choosing({}))), {}, 1, kAllCases),
      std::nullopt);
}

TEST(Groups, AreRightOnACpuAtRandom) {
  for_each_seed(6, [](Random& random) {
    const RandomProgram program = random_groups(random);
    expect_right_on_cpu(parse(program.text), program.sizes, random);
  });
}

}  // namespace
}  // namespace tilewright::testing
