// Products whose rows pick their weights by an index from data, against the evaluator.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "ir/intrinsic.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "simulate/simulate.h"
#include "tests/support/cpu_checking.h"
#include "tests/support/tensors.h"

namespace tilewright::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr int64_t kExperts = 4;

/// Input 0 is the index, and input 1 has the rows. On small integers every sum is exact.
constexpr std::array kRoutedPrograms{
    R"(input E: i32[M] input X: bf16[M, 64] input W: bf16[4, 40, 64]
       output Y: bf16[i: M, j: 40] = sum(k: 64) X[i, k] * pad(W[E[i], j, k], 0))",
    R"(input E: i64[M] input X: f16[M, 40] input W: f16[4, 40, 72] input Bias: f32[4, 72]
       let S: f32[i: M, j: 72] = sum(k: 40) pad(W[E[i], k, j], 1) * X[i, k]
       output Y: f32[i: M, j: 72] = S[i, j] + pad(Bias[E[i], j], 7) + i)",
    R"(input E: i32[M, 2] input X: bf16[M, 32] input Gate: bf16[4, 16, 32] input Up: bf16[4, 16, 32]
       input Down: bf16[4, 32, 16] input Share: f32[M, 2]
       let G: f32[t: M, s: 2, j: 16] = sum(k: 32) X[t, k] * pad(Gate[E[t, s], j, k], 0)
       let U: f32[t: M, s: 2, j: 16] = sum(k: 32) X[t, k] * pad(Up[E[t, s], j, k], 0)
       let H: bf16[t: M, s: 2, j: 16] = G[t, s, j] * U[t, s, j]
       let Z: bf16[t: M, s: 2, o: 32] = sum(j: 16) H[t, s, j] * pad(Down[E[t, s], o, j], 0)
       output Y: f32[t: M, o: 32] = sum(s: 2) Z[t, s, o] * Share[t, s])",
    R"(input E: i32[M] input X: f16[M, 64] input Codes: i4[4, 24, 64] input Scale: f16[4, 24, 2]
       let W: f16[e: 4, j: 24, k: 64] = Codes[e, j, k] * Scale[e, j, k / 32]
       output Y: f32[i: M, j: 24] = sum(k: 64) X[i, k] * pad(W[E[i], j, k], 0))",
    R"(input E: i32[M] input X: bf16[M, 128] constant Codes: u4[4, 48, 128]
       constant Scale: bf16[4, 48, 2]
       let W: bf16[e: 4, j: 48, k: 128] = (Codes[e, j, k] - 8) * Scale[e, j, k / 64]
       output Y: f32[i: M, j: 48] = sum(k: 128) X[i, k] * pad(W[E[i], j, k], 0))",
    R"(input E: i32[M] input X: e4m3[M, 128] input W: e4m3[4, 64, 128]
       input XScale: f32[2, M] input WScale: f32[4, 2, 2]
       let P: f32[i: M, j: 64, g: 2] = sum(k: 64) X[i, 64 * g + k] * pad(W[E[i], j, 64 * g + k], 0)
       output Y: bf16[i: M, j: 64] =
         sum(g: 2) P[i, j, g] * XScale[g, i] * pad(WScale[E[i], j / 32, g], 0))"};
constexpr size_t kPackedExperts = 4;
constexpr size_t kBlockScaledExperts = 5;

/// Two ways to route the rows: all to one expert; and at random, with none to expert 1 and some to
/// no expert. The last row has a NaN, which must show even there.
std::vector<std::vector<Tensor>> routings(const Program& program, std::span<const int64_t> sizes,
                                          Random& random) {
  std::vector<Tensor> inputs;
  for (const BufferId id : program.with_role(BufferRole::kInput)) {
    inputs.push_back(small_integers(program.buffer(id).type, shape_of(program, id, sizes), random));
  }
  inputs[1].set(inputs[1].elements() - 1, Scalar::of(inputs[1].type, std::nan("")));
  std::vector all{inputs, inputs};
  const std::array<int64_t, 8> keys{0, 2, 3, 3, 3, -1, kExperts, std::numeric_limits<int>::max()};
  for (int64_t i = 0; i < inputs[0].elements(); ++i) {
    const bool is_last = i + 1 == inputs[0].elements();
    all[0][0].set(i, Scalar::of_int(inputs[0].type, 2));
    all[1][0].set(i, Scalar::of_int(inputs[0].type, is_last ? -1 : random.pick(keys)));
  }
  return all;
}

enum class Runner : std::uint8_t { kSimulator, kDevice };

void expect_routed_right(const Schedule& schedule, std::span<const int64_t> sizes, Runner runner,
                         Random& random) {
  const Program& program = impl_of(schedule.workload()).program;
  const kir::Plan plan = plan_of(schedule);
  const Binary binary = runner == Runner::kDevice ? fast_binary(plan) : Binary();
  for (const std::vector<Tensor>& inputs : routings(program, sizes, random)) {
    const std::vector<Tensor> outputs = runner == Runner::kDevice
                                            ? run_on_device(plan, binary, inputs, sizes)
                                            : simulate(plan, inputs, sizes);
    EXPECT_THAT(numbers_in(outputs[0]),
                ::testing::Pointwise(::testing::NanSensitiveDoubleEq(),
                                     numbers_in(evaluate(program, inputs, sizes)[0])));
  }
}

/// A random schedule of each program in turn, with the rows grouped, at a fixed size or a range.
void expect_groups_right(const std::function<Target(Random&)>& target, Runner runner,
                         const Seeds& seeds) {
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    Random random(seed);
    const int64_t rows = random.pick(std::array{5, 23, 70, 150});
    const bool is_ranged = random.chance(0.3);
    const Workload workload =
        parse(fmt::format("size M {} {}", is_ranged ? "in 1..300" : fmt::format("= {}", rows),
                          kRoutedPrograms.at(seed % kRoutedPrograms.size())));
    const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
      // Most trials go to the newest tiling.
      size_t choice =
          name.starts_with("group") && !name.starts_with("grouped") && random.chance(0.5)
              ? 0
              : at_random(random)(name, options);
      if (name.starts_with("grouped_rows") && options[choice] == "0") choice = 0;
      return choice;
    };
    try {
      const Schedule schedule = derived(workload, chooser, target(random));
      SCOPED_TRACE(fmt::format("seed {}: {}", seed, summary_of(schedule)));
      EXPECT_THAT(schedule.trace(), HasSubstr("group_rows("));
      expect_routed_right(schedule, std::vector<int64_t>(is_ranged ? 1 : 0, rows), runner, random);
      ++checked;
    } catch (const ScheduleError& error) {
      EXPECT_THAT(error.what(), ContainsRegex("^(the kernel|no choice of|ptxas)")) << seed;
    }
  }
  EXPECT_GT(checked, (seeds.end - seeds.first) / 2);
}

TEST(GroupedRows, AreRightInTheSimulator) {
  const auto target = [](Random& random) {
    return random.chance(0.7) ? with_processors(random.between(2, 4)) : *architecture("sm_80");
  };
  expect_groups_right(target, Runner::kSimulator, Seeds(16));
}

TEST(GroupedRows, AreRightOnTheCpu) { expect_groups_right(random_cpu, Runner::kDevice, Seeds(8)); }

TEST(GroupedRows, ShareOneSortAndLoadTheWeightsByTmaInTheTilesThatHaveRows) {
  const Schedule schedule = derived(cpu_sample("expert_layer"), {});
  const std::string ir = schedule.ir();
  EXPECT_THAT(ir, ::testing::Not(HasSubstr("Expert_order_2")));
  EXPECT_THAT(ir, ContainsRegex("distributed[^\n]* < Expert_filled"));
  int64_t by_tma = 0;
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    const bool is_weight = block->name.starts_with("Gate_") || block->name.starts_with("Up_") ||
                           block->name.starts_with("Down_");
    if (is_weight && block.tile && block.tile->intrinsic->name.family == "tma_load") ++by_tma;
  }
  EXPECT_EQ(by_tma, 3);
}

TEST(GroupedRows, LetAClusterThatSharesTheTermsSkipItsTile) {
  const Workload workload = cpu_sample("expert_linear", {"M=12", "Experts=4", "N=16", "K=512"});
  const Chooser chooser = choosing(
      {{"grouped_rows", "8"}, {"terms", "64"}, {"split", "2"}, {"split_through", "cluster"}});
  const Schedule schedule = derived(workload, chooser);
  EXPECT_THAT(schedule.ir(), HasSubstr("on cluster"));
  EXPECT_THAT(schedule.ir(), ContainsRegex("on grid[^\n]* < Expert_filled"));
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

TEST(GroupedRows, DecodeAndScaleTheirWeightsInRegisters) {
  for (const char* group : {"wgmma", "mma"}) {
    const auto schedule_of = [&](size_t program) {
      return derived(parse(fmt::format("size M = 200 {}", kRoutedPrograms.at(program))),
                     choosing({{"group", group}, {"cluster", "1x1"}}));
    };
    const Schedule packed = schedule_of(kPackedExperts);
    EXPECT_THAT(source_of(packed), HasSubstr("mul_bf16x2"));
    EXPECT_TRUE(is_right_in_simulator(packed, {}, 2));
    const Schedule scaled = schedule_of(kBlockScaledExperts);
    EXPECT_THAT(scaled.ir(), HasSubstr("register P:"));
    EXPECT_TRUE(is_right_in_simulator(scaled, {}, 2));
  }
}

TEST(GroupedRows, AreLeftUnsortedWhereTheyRarelyMeet) {
  const Schedule schedule = derived(cpu_sample("expert_linear", {"M=4"}), {});
  EXPECT_THAT(schedule.trace(), ::testing::Not(HasSubstr("group_rows(")));
}

/// In each of the check's cases, some of whose sums depend on their order.
void expect_same_bits(const Target& target) {
  const Workload workload = cpu_sample("expert_layer", {"T=100", "Experts=6", "D=64", "H=32"});
  const kir::Plan plan = plan_of(derived(workload, {}, target));
  const Binary binary = fast_binary(plan);
  const auto twice = [&](std::span<const Tensor> inputs) {
    std::vector<Tensor> outputs = run_on_device(plan, binary, inputs);
    EXPECT_TRUE(run_on_device(plan, binary, inputs) == outputs);
    return outputs;
  };
  EXPECT_EQ(check_on_host(workload, twice, {}, 1), std::nullopt);
}

TEST(GroupedRows, RepeatTheirBitsOnTheCpu) { expect_same_bits(this_cpu()); }

TEST(GroupedRowsGpu, AreRightAndRepeatTheirBits) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_groups_right([](Random&) { return resolve_target("cuda"); }, Runner::kDevice, Seeds(48));
  expect_same_bits(resolve_target("cuda"));
}

}  // namespace
}  // namespace tilewright::testing
