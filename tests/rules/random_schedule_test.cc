// Random points of the design space, on random ragged matmuls.

#include <gtest/gtest.h>

#include "ir/verify.h"
#include "runtime/device.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"

namespace tilewright::testing {
namespace {

/// With few processors, so that small problems too give each CTA several tiles.
Schedule random_schedule(int64_t seed, int64_t largest) {
  Random random(seed);
  const Workload workload = random_matmul(random, largest);
  Target target = hopper();
  target.processors = random.pick(std::array{2, 4, 132});
  while (true) {
    try {
      return derived(workload, at_random(random), target);
    } catch (const ScheduleError& error) {
      // The rules offer what fits by itself, and may miss a limit that only the whole breaks.
      const std::string_view reason = error.what();
      if (!reason.starts_with("the kernel needs") && !reason.starts_with("no choice of")) {
        throw Error(fmt::format("{}: {}", workload.text(), reason));
      }
    }
  }
}

TEST(RandomSchedules, AreRightInTheSimulator) {
  const Seeds seeds(60);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    SCOPED_TRACE(seed);
    const Schedule schedule = random_schedule(seed, 280);
    verify(schedule.state().program);
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(RandomSchedules, ReplayToTheSameSource) {
  const Seeds seeds(40);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_schedule(seed, 5000);
    const SavedTrace saved = parse_trace(schedule.to_json());
    EXPECT_EQ(source_of(replay(saved.steps, saved.workload, schedule.state().target)),
              source_of(schedule))
        << summary_of(schedule);
  }
}

TEST(RandomSchedules, Compile) {
  const Seeds seeds(20);
  int64_t rejected = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_schedule(seed, 2000);
    try {
      EXPECT_FALSE(compile_cuda(source_of(schedule), 90).image.empty());
    } catch (const ScheduleError& error) {
      std::cout << summary_of(schedule) << ": " << error.what() << "\n";
      ++rejected;
    }
  }
  EXPECT_LE(rejected, (seeds.end - seeds.first) / 5) << "too many spill";
}

TEST(RandomSchedulesGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Seeds seeds(250);
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    try {
      EXPECT_TRUE(is_right_on_gpu(random_schedule(seed, 600))) << "seed " << seed;
      ++checked;
    } catch (const ScheduleError& error) {
      std::cout << "seed " << seed << ": " << error.what() << "\n";
    }
  }
  std::cout << "checked " << checked << " schedules\n";
  EXPECT_GE(checked, (seeds.end - seeds.first) * 4 / 5);
}

}  // namespace
}  // namespace tilewright::testing
