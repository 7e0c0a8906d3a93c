// Chains on wgmma: by hand, and as the rules derive them.

#include <gmock/gmock.h>

#include "runtime/device.h"
#include "simulate/simulate.h"
#include "tests/support/attention_schedule.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {
namespace {

Schedule attention_by_hand() {
  Schedule schedule = attention_schedule(parse(kCausalAttention));
  for (const Postproc& postproc : default_postprocs()) postproc(schedule);
  return schedule;
}

Workload streamed_sample(const std::string& name, const NamedSizes& sizes) {
  return read(in_source_tree("workloads/" + name + ".tw"), sizes);
}

/// Has `edit` change each statement, inner ones first.
void edit_statements(kir::Body& body, const std::function<void(kir::Stmt&)>& edit) {
  for (kir::Stmt& stmt : body) {
    if (auto* loop = std::get_if<kir::For>(&stmt.kind)) edit_statements(loop->body, edit);
    if (auto* branch = std::get_if<kir::If>(&stmt.kind)) edit_statements(branch->then, edit);
    edit(stmt);
  }
}

TEST(AttentionByHand, IsRightAndLeavesAProductInFlight) {
  const Schedule schedule = attention_by_hand();
  EXPECT_TRUE(is_right_in_simulator(schedule, {}, kAllCases));
  EXPECT_THAT(source_of(schedule), ::testing::HasSubstr("wait_mma<1>();"));
  EXPECT_NO_THROW(fast_binary(plan_of(schedule)));
}

TEST(AttentionByHand, HasARaceIfAWaitOrAFenceLeavesOutTheWeights) {
  const Schedule schedule = attention_by_hand();
  const auto drop_weights = [](std::vector<kir::Memory>& registers) {
    std::erase_if(registers, [](const kir::Memory& memory) { return memory->type == f16; });
  };
  const std::vector<std::function<void(kir::Stmt&)>> faults{
      [&](kir::Stmt& stmt) {
        if (auto* wait = std::get_if<kir::Wait>(&stmt.kind)) drop_weights(wait->registers);
      },
      [&](kir::Stmt& stmt) {
        if (auto* fence = std::get_if<kir::Fence>(&stmt.kind)) drop_weights(fence->registers);
      },
      [](kir::Stmt& stmt) {
        auto* wait = std::get_if<kir::Wait>(&stmt.kind);
        if (wait != nullptr && wait->pending == 1) ++wait->pending;
      }};
  for (const auto& fault : faults) {
    kir::Plan plan = plan_of(schedule);
    edit_statements(plan.kernels.at(0).body, fault);
    EXPECT_THAT([&] { simulate(plan, exact_inputs(schedule.workload())); },
                ::testing::Throws<SimulationError>(
                    ::testing::Property(&SimulationError::fault, Fault::kRace)));
  }
}

TEST(WgmmaChains, KeepTheScoresOutOfMemory) {
  for (const char* name : {"attention", "attention_causal", "attention_window", "attention_alibi",
                           "attention_bias", "narrow_mlp"}) {
    const kir::Plan plan = plan_of(derived(streamed_sample(name, {}), choosing({})));
    EXPECT_EQ(plan.kernels.size(), 1) << name;
    EXPECT_EQ(std::ranges::count(plan.globals, BufferRole::kTemporary, &kir::Global::role), 0);
  }
}

TEST(WgmmaChains, KeepThemOutWhateverElseIsAskedOfTheirRows) {
  constexpr std::string_view kProgram = R"(allow rescale
    input A: bf16[130, 32]
    input K: bf16[300, 32]
    input V: bf16[300, 32]
    let Dot: f32[i: 130, j: 300] = sum(d: 32) A[i, d] * K[j, d]
    {} Top: f32[i: 130] = amax(j: 300) Dot[i, j]
    let E: f32[i: 130, j: 300] = exp(Dot[i, j] - Top[i])
    let Total: f32[i: 130] = sum(j: 300) E[i, j]
    let P: bf16[i: 130, j: 300] = E[i, j] / Total[i]
    {} Out: bf16[i: 130, d: 32] = sum(j: 300) P[i, j] * V[j, d]
    {})";
  const std::vector<std::array<std::string_view, 3>> variants{
      {"output", "output", ""},
      {"let", "output", "output Entropy: f32[i: 130] = sum(j: 300) E[i, j] * Dot[i, j]"},
      {"let", "output", "output Least: f32[i: 130] = amin(j: 300) Dot[i, j]"},
      {"let", "let", "output Y: bf16[i: 130, e: 32] = sum(d: 32) Out[i, d] * K[e, d]"}};
  for (const auto& [top, out, more] : variants) {
    const Workload workload = parse(fmt::format(kProgram, top, out, more));
    for (const Target& target : {hopper(), *architecture("sm_80")}) {
      const Schedule schedule = derived(workload, choosing({}), target);
      EXPECT_THAT(schedule.ir(), ::testing::Not(::testing::HasSubstr("f32[130, 300]"))) << more;
      EXPECT_TRUE(is_right_in_simulator(schedule));
    }
  }
}

TEST(WgmmaChains, SkipTheTilesThatAWindowHides) {
  const Schedule schedule = derived(streamed_sample("attention_window", {}), choosing({}));
  EXPECT_THAT(schedule.ir(), ::testing::ContainsRegex("overlapped[^\n]*  if [^\n]* and "));
}

TEST(WgmmaChains, SayWhereTheyLackRescale) {
  std::string text = streamed_sample("attention", {}).text();
  const std::vector<Tiling> tilings = chain_tilings_for(hopper());
  EXPECT_THAT(chains_lacking_rescale(parse(text), hopper(), tilings), ::testing::IsEmpty());
  text.erase(text.find("allow rescale"), std::string_view("allow rescale").size());
  EXPECT_THAT(chains_lacking_rescale(parse(text), hopper(), tilings),
              ::testing::ElementsAre(::testing::HasSubstr("Dot to Out")));
}

struct StreamedCase {
  const char* program;
  NamedSizes sizes;
  /// Of a call, if there are ranges.
  std::vector<int64_t> values;
};

void check_sampled_chains(const Target& target, int64_t usual_seeds) {
  const std::vector<StreamedCase> cases{
      {"attention", {{"B", 1}, {"H", 4}, {"G", 2}, {"Q", 1}, {"S", 300}, {"D", 32}}},
      {"attention_causal", {{"B", 1}, {"H", 1}, {"Q", 256}, {"S", 270}, {"D", 40}}},
      {"attention_causal",
       {{"B", 1}, {"H", 1}, {"Q", Range{1, 200}}, {"S", Range{200, 400}}, {"D", 16}},
       {70, 211}},
      {"attention_window", {{"B", 1}, {"H", 1}, {"Q", 200}, {"S", 200}, {"D", 16}, {"Window", 50}}},
      {"attention_bias", {{"B", 2}, {"H", 1}, {"Q", 70}, {"S", 136}, {"D", 16}}},
      {"linear_logsumexp", {{"M", 40}, {"N", 300}, {"K", 272}}},
      {"narrow_mlp", {{"M", 130}, {"D", 24}, {"H", 200}}}};
  const Seeds seeds(usual_seeds);
  for (const StreamedCase& each : cases) {
    const Workload workload = streamed_sample(each.program, each.sizes);
    Random random(seeds.first);
    const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
      return name == "group" ? size_t{0} : at_random(random)(name, options);
    };
    int64_t checked = 0;
    for (int64_t tried = 0; checked < seeds.end - seeds.first; ++tried) {
      ASSERT_LT(tried, 10 * (checked + 1)) << each.program << ": most schedules are refused";
      try {
        const Schedule schedule = derived(workload, chooser, target);
        EXPECT_TRUE(target.device ? is_right_on_device(schedule, each.values, kAllCases)
                                  : is_right_in_simulator(schedule, each.values, 2));
        ++checked;
      } catch (const ScheduleError&) {
        continue;
      }
    }
  }
}

TEST(WgmmaChains, AreRightInTheSimulator) { check_sampled_chains(with_processors(2), 3); }

TEST(WgmmaChainsGpu, AreRight) {
  if (gpu_count() == 0 || resolve_target("cuda").arch != 90) GTEST_SKIP() << "no GPU with wgmma";
  EXPECT_TRUE(is_right_on_device(attention_by_hand(), {}, kAllCases));
  check_sampled_chains(resolve_target("cuda"), 4);
}

}  // namespace
}  // namespace tilewright::testing
