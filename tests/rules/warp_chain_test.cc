// The tiling of chains for mma.sync, under its first choices and under sampled ones.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <regex>
#include <sstream>

#include "runtime/device.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using WarpChoices = std::map<std::string, std::string>;
/// Pairs of a regular expression, and what is to stand in its place.
using Rewrites = std::vector<std::pair<std::string, std::string>>;

struct WarpChainCase {
  Workload workload;
  /// The dynamic sizes to run it at.
  std::vector<std::vector<int64_t>> calls{{}};
};

Workload rewritten_sample(const std::string& name, const NamedSizes& sizes = {},
                          const Rewrites& rewrites = {}) {
  std::stringstream file;
  file << std::ifstream(in_source_tree("workloads/" + name + ".tw")).rdbuf();
  std::string text = file.str();
  for (const auto& [pattern, replacement] : rewrites) {
    EXPECT_THAT(text, ContainsRegex(pattern));
    text = std::regex_replace(text, std::regex(pattern), replacement);
  }
  return parse(text, sizes);
}

Workload one_head(const std::string& variant, int64_t queries, int64_t keys, int64_t width,
                  const Rewrites& rewrites = {}) {
  return rewritten_sample("attention" + variant,
                          {{"B", 1}, {"H", 1}, {"Q", queries}, {"S", keys}, {"D", width}},
                          rewrites);
}

Workload narrow_window() { return one_head("_window", 130, 130, 16, {{"= 1024", "= 30"}}); }

std::vector<WarpChainCase> warp_chain_cases() {
  return {
      {one_head("_causal", 70, 150, 40)},
      {narrow_window()},
      {one_head("_bias", 33, 131, 16, {{"bf16", "f16"}})},
      // The keys and the values lie the other way in memory.
      {one_head("_alibi", 20, 136, 32,
                {{"H / G, S, D", "H / G, D, S"}, {"h / G, j, d", "h / G, d, j"}})},
      // Decoding with grouped heads.
      {rewritten_sample("attention",
                        {{"B", 1}, {"H", 8}, {"G", 4}, {"Q", 1}, {"S", 200}, {"D", 16}})},
      {rewritten_sample("attention_causal", {{"B", 1}, {"H", 1}, {"D", 16}},
                        {{"= 4096", "in 1..200"}}),
       {{1, 1}, {70, 137}, {50, 20}}},
      {rewritten_sample("narrow_mlp", {{"M", 40}, {"D", 24}, {"H", 136}})},
      // K takes several stages.
      {rewritten_sample("linear_logsumexp", {{"M", 17}, {"N", 136}, {"K", 264}})},
      // A tile holds whole rows.
      {rewritten_sample("linear_norm", {{"M", 40}, {"N", 72}, {"K", 24}})},
  };
}

Schedule warp_chain(const Workload& workload, WarpChoices choices = {},
                    const Target& target = *architecture("sm_80")) {
  choices.emplace("group", "mma_chain");
  return derived(workload, choosing(std::move(choices)), target);
}

/// Seed 0 takes the first choices. Every sample must be legal.
Schedule sampled_warp_chain(const Workload& workload, int64_t seed, const Target& target) {
  Random random(seed);
  const Chooser first = choosing({{"group", "mma_chain"}});
  const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
    return seed == 0 || name == "group" ? first(name, options) : at_random(random)(name, options);
  };
  return derived(workload, chooser, target);
}

TEST(WarpChains, SampledSchedulesAreRightInOneKernelOrWithSplitColumnsInTwo) {
  const Seeds seeds(3);
  for (const WarpChainCase& item : warp_chain_cases()) {
    for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
      const Schedule schedule = sampled_warp_chain(item.workload, seed, *architecture("sm_80"));
      const bool is_split = std::ranges::any_of(
          decisions_of(state_of(schedule).trace),
          [](const Decision& each) { return each.name == "split" && each.choice != "1"; });
      EXPECT_EQ(plan_of(schedule).kernels.size(), is_split ? 2 : 1) << summary_of(schedule);
      for (const std::vector<int64_t>& sizes : item.calls) {
        EXPECT_TRUE(is_right_in_simulator(schedule, sizes));
      }
    }
  }
}

TEST(WarpChains, APipelineOfAnyDepthStartsAndEndsWithTheMask) {
  for (const char* depth : {"1", "2", "3"}) {
    const Schedule schedule = warp_chain(
        narrow_window(), {{"row_warps", "1"}, {"width", "32"}, {"split", "1"}, {"depth", depth}});
    EXPECT_THAT(source_of(schedule), ContainsRegex("for \\(int j0 = j0_first;"));
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(WarpChains, TuringTakesF16WithoutAsynchronousCopies) {
  const Schedule schedule =
      warp_chain(one_head("_causal", 40, 150, 16, {{"bf16", "f16"}}), {}, *architecture("sm_75"));
  EXPECT_THAT(source_of(schedule), Not(HasSubstr("cp.async")));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(WarpChains, TheMmaFamilyAloneMakesOneKernelOnHopper) {
  Schedule schedule = make_schedule(rewritten_sample("attention"), hopper(), choosing({}));
  apply_rules(schedule, default_rules(hopper(), {"mma"}));
  for (const Postproc& postproc : default_postprocs()) postproc(schedule);
  const kir::Plan plan = plan_of(schedule);
  ASSERT_EQ(plan.kernels.size(), 1);
  EXPECT_LE(2 * (plan.kernels[0].shared_bytes + hopper().reserved_shared_bytes()),
            hopper().shared_bytes_per_processor);
  EXPECT_THAT(print_source(plan), Not(HasSubstr("wgmma")));
}

TEST(WarpChains, AHeadOf128CompilesWithoutSpills) {
  EXPECT_NO_THROW(fast_binary(plan_of(warp_chain(rewritten_sample("attention")))));
}

TEST(WarpChainsGpu, SampledSchedulesAreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Target target = resolve_target("cuda");
  if (target.arch < 80) GTEST_SKIP() << "no mma.sync for bf16";
  std::vector<WarpChainCase> cases = warp_chain_cases();
  cases.push_back({one_head("_causal", 300, 500, 128)});
  const Seeds seeds(3);
  for (const WarpChainCase& item : cases) {
    for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
      const Schedule schedule = sampled_warp_chain(item.workload, seed, target);
      const kir::Plan plan = plan_of(schedule);
      // One that spills must be right as well.
      const Binary binary = compile_source(print_source(plan), plan.arch);
      for (const std::vector<int64_t>& sizes : item.calls) {
        EXPECT_TRUE(verdict(schedule, fault_on_device(item.workload, plan, binary, sizes)));
      }
    }
  }
}

}  // namespace
}  // namespace tilewright::testing
