// The kernel as text between two passes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/kernel_print.h"
#include "tests/support/checking.h"
#include "tests/support/golden.h"
#include "tests/support/hopper_schedule.h"

namespace tilewright::testing {
namespace {

std::string after(const Schedule& schedule, std::string_view pass) {
  return lowered_after(state_of(schedule).program, state_of(schedule).target, pass);
}

TEST(LoweredAfter, ShowsWhatThePassesMakeOfTheHopperSchedule) {
  const Schedule schedule = hopper_schedule(parse("matmul m=1..4096 n=3072 k=1024 layout=nt"));
  expect_golden("hopper_passes.txt",
                after(schedule, "lower_blocks") + "\n" + after(schedule, "insert_barriers"));
}

TEST(LoweredAfter, PrintsEveryKernelAfterEveryPass) {
  const Workload two_kernels = parse(
      "size N in 1..500\ninput X: f32[N, 300]\n"
      "output S: f32[i: N] = sum(j: 300) X[i, j]\n"
      "input Z: f32[70]\noutput Y: f32[i: 70] = exp(Z[i])");
  for (const char* arch : {"sm_80", "sm_90", "avx2"}) {
    const Target target = *architecture(arch);
    for (const Workload& workload : {parse("matmul m=1..300 n=264 k=328"), two_kernels}) {
      const Schedule schedule = derived(workload, choosing({}), target);
      const std::vector<std::string_view> passes = lowering_passes(target);
      const size_t kernels = state_of(schedule).program.body.size();
      const std::string last = kernels == 1 ? "kernel" : fmt::format("kernel_{}", kernels - 1);
      for (const std::string_view pass : std::span(passes).first(passes.size() - 1)) {
        EXPECT_THAT(after(schedule, pass),
                    ::testing::AllOf(::testing::HasSubstr(fmt::format("# {} after {}", last, pass)),
                                     ::testing::HasSubstr("for ")))
            << arch;
      }
      EXPECT_EQ(after(schedule, passes.back()), kir::to_string(plan_of(schedule)));
    }
  }
}

TEST(LoweredAfter, RunsNoLaterPass) {
  Schedule s(parse("input X: f32[8]\noutput Y: f32[i: 8] = X[i] + 1"), "avx2");
  Program program = state_of(s).program;
  program.dependent_launch = true;
  EXPECT_THROW(lower(program, state_of(s).target), ScheduleError);
  EXPECT_EQ(lowered_after(program, state_of(s).target, "lower_blocks"),
            "# kernel after lower_blocks\nfor i < 8\n  Y[i] = X[i] + 1.0\n");
}

TEST(LoweredAfter, ListsTheTargetsPassesForAnUnknownOne) {
  const Schedule s(parse("input X: f32[8]\noutput Y: f32[i: 8] = X[i] + 1"), "avx2");
  EXPECT_THAT(
      [&] { after(s, "specialize_warps"); },
      ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(
          "no pass 'specialize_warps'; its passes are, in order: lower_blocks, unswitch_loops")));
}

}  // namespace
}  // namespace tilewright::testing
