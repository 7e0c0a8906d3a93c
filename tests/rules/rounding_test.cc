// Errors that add up: the bias of truncated TF32 factors, and that of a long sum in order.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "ir/tree.h"
#include "rules/common/reductions.h"
#include "runtime/device.h"
#include "schedule/queries.h"
#include "simulate/simulate.h"
#include "tests/support/checking.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;

struct Tf32Path {
  std::string workload;
  std::map<std::string, std::string> choices;
  /// What its source must have, to show that the factors take this path.
  std::string mark;
};

std::vector<Tf32Path> tf32_paths() {
  const std::string product = "matmul m=64 n=64 k=64 dtype=f32 allow=tf32 ";
  const std::string image = "conv2d n=1 h=8 w=8 c=32 k=32 r=3 s=3 pad=1 dtype=f32 allow=tf32";
  return {
      {product + "layout=nt", {{"group", "wgmma"}}, "tma_load_2d"},
      {product + "layout=tn",
       {{"group", "wgmma"}, {"repack_first", "no"}, {"repack_second", "no"}},
       "cvt.rn.tf32"},
      {product + "layout=tn", {{"group", "wgmma"}, {"repack_first", "yes"}}, "kernel_1"},
      {product + "layout=nt", {{"group", "mma"}}, "cvt.rna.tf32"},
      {product + "layout=tn", {{"group", "mma"}}, "cvt.rna.tf32"},
      {image, {{"group", "wgmma"}}, "im2col"},
      {image, {{"group", "mma"}}, "cvt.rna.tf32"},
  };
}

/// With factors that are uniform in [0, 1). Truncation gives about -7e-4.
double mean_relative_error(const Schedule& schedule, const kir::Plan& plan, bool on_gpu) {
  const Program& program = impl_of(schedule.workload()).program;
  Random random(1);
  std::vector<Tensor> inputs;
  for (const BufferId id : program.with_role(BufferRole::kInput)) {
    Tensor& input = inputs.emplace_back(Tensor::zeros(f32, shape_of(program, id, {})));
    for (int64_t i = 0; i < input.elements(); ++i) input.set(i, Scalar::of(f32, random.uniform()));
  }
  const Tensor exact = evaluate(program, inputs).at(0);
  const Tensor got =
      (on_gpu ? run_on_device(plan, compile_source(print_source(plan), plan.arch), inputs)
              : simulate(plan, inputs))
          .at(0);
  double total = 0;
  for (int64_t i = 0; i < exact.elements(); ++i) {
    total += (got.get(i).as_double() / exact.get(i).as_double()) - 1;
  }
  return total / static_cast<double>(exact.elements());
}

void expect_unbiased_tf32(bool on_gpu) {
  for (const auto& [workload, choices, mark] : tf32_paths()) {
    const Schedule schedule = derived(parse(workload), choosing(choices));
    EXPECT_THAT(source_of(schedule), HasSubstr(mark)) << summary_of(schedule);
    EXPECT_LT(std::abs(mean_relative_error(schedule, plan_of(schedule), on_gpu)), 5e-5)
        << summary_of(schedule);
  }
}

TEST(Tf32, FactorsAreRoundedOnEveryPath) { expect_unbiased_tf32(/*on_gpu=*/false); }

TEST(Tf32Gpu, FactorsAreRoundedOnEveryPath) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_unbiased_tf32(/*on_gpu=*/true);
}

TEST(Tf32, TheConversionsCompile) {
  for (const auto& [workload, choices, mark] : tf32_paths()) {
    if (!mark.starts_with("cvt") || !workload.ends_with("tn")) continue;
    EXPECT_THAT(fast_binary(plan_of(derived(parse(workload), choosing(choices)))).ptx,
                HasSubstr(mark));
  }
}

TEST(Tf32, TheSimulatorTruncatesWhatIsNotRounded) {
  const Tf32Path path = tf32_paths().front();
  const Schedule schedule = derived(parse(path.workload), choosing(path.choices));
  const kir::Plan plan = plan_of(schedule);
  for (const kir::TensorMap& map : plan.kernels.at(0).maps) {
    EXPECT_EQ(map->rounds_to_tf32, map->memory != plan.globals.at(2).memory) << map->name;
    std::const_pointer_cast<kir::TensorMapInfo>(map)->rounds_to_tf32 = false;
  }
  EXPECT_LT(mean_relative_error(schedule, plan, /*on_gpu=*/false), -5e-4);
}

/// What the schedule makes of terms that are all 0.1, if each block adds its own in order and the
/// extents need no padding.
double sum_of_tenths(const Schedule& schedule) {
  float value = 0.1F;
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    if (block->combine != Op::kAdd) continue;
    float sum = 0;
    for (int64_t left = terms_of(*block); left > 0; --left) sum += value;
    value = sum;
  }
  return value;
}

/// Before the postprocessors, which add nothing to a sum.
void for_random_schedules(const std::string& program,
                          const std::function<void(const Schedule&)>& check) {
  for (const char* arch : {"sm_90", "portable", "avx512"}) {
    Random random(1);
    for (int i = 0; i < 12; ++i) {
      Schedule schedule = make_schedule(parse(program), *architecture(arch), at_random(random));
      apply_rules(schedule, default_rules(*architecture(arch)));
      check(schedule);
    }
  }
}

TEST(LongSums, OfTenthsAreWithinATenThousandth) {
  for (const char* program :
       {"input X: f32[33554432]\noutput S: f32[] = sum(k: 33554432) X[k]",
        "input X: f32[33554432]\ninput W: f32[33554432]\noutput S: f32[] = sum(k: 33554432) X[k] * "
        "W[k]",
        "input X: f32[33554432, 32]\noutput S: f32[j: 32] = sum(k: 33554432) X[k, j]",
        "input X: f32[512, 256, 256]\noutput S: f32[] = sum(a: 512, b: 256, c: 256) X[a, b, c]"}) {
    for_random_schedules(program, [](const Schedule& schedule) {
      EXPECT_NEAR(sum_of_tenths(schedule) / (0x1p25 * 0.1), 1, 1e-4) << summary_of(schedule);
    });
  }
}

TEST(LongSums, HaveShortRunsInAnyShape) {
  for (const char* program :
       {"input X: f16[250, 223, 225, 64]\noutput S: f32[c: 64] = sum(n: 250, y: 223, x: 225) X[n, "
        "y, x, c]",
        "size N in 0..50000001\ninput X: f32[N]\noutput S: f32[] = sum(k: N) X[k]",
        "input X: f32[5000, 70000]\noutput S: f32[j: 70000] = sum(k: 5000) X[k, j]",
        "input X: f16[4096, 262144]\nlet T: f32[i: 4096] = amax(j: 262144) X[i, j]\n"
        "output S: f32[i: 4096] = sum(j: 262144) exp(X[i, j] - T[i])",
        "matmul m=1 n=8 k=1000000 dtype=f32 layout=nt"}) {
    for_random_schedules(program, [](const Schedule& schedule) {
      const bool is_product = schedule.workload().text().starts_with("matmul");
      for (const BlockSite& block : blocks_of(program_of(schedule))) {
        if (block->combine != Op::kAdd) continue;
        EXPECT_LE(terms_of(*block), is_product ? kLongestProductRun : kLongestRun)
            << summary_of(schedule);
        EXPECT_TRUE(block.loops.size() < 2 || !is_unscheduled(program_of(schedule), block))
            << summary_of(schedule);
      }
    });
  }
}

TEST(LongSums, ThatAreCutTwiceAreRight) {
  const Workload workload = parse(
      "input X: f32[2, 46, 45, 32]\noutput S: f32[c: 32] = sum(n: 47, y: 46, x: 45) X[n % 2, y, x, "
      "c]");
  const Schedule schedule = derived(workload, {}, with_processors(1));
  EXPECT_EQ(plan_of(schedule).kernels.size(), 3);
  EXPECT_TRUE(is_right_in_simulator(schedule));
}

void expect_sum_of_tenths(const Target& target) {
  const Workload workload = parse("input X: f32[1]\noutput S: f32[] = sum(k: 33554432) X[0]");
  std::array inputs{Tensor::zeros(f32, {1})};
  inputs[0].set(0, Scalar::of(f32, 0.1));
  Random random(1);
  for (int i = 0; i < 3; ++i) {
    const Schedule schedule = derived(workload, i == 0 ? Chooser{} : at_random(random), target);
    const kir::Plan plan = plan_of(schedule);
    const Tensor sum = run_on_device(plan, fast_binary(plan), inputs).at(0);
    EXPECT_NEAR(sum.get(0).as_double() / (0x1p25 * 0.1), 1, 1e-4) << summary_of(schedule);
  }
}

TEST(LongSums, OfTenthsAreRightOnTheCpu) { expect_sum_of_tenths(*architecture("portable")); }

TEST(LongSumsGpu, OfTenthsAreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_sum_of_tenths(hopper());
}

}  // namespace
}  // namespace tilewright::testing
