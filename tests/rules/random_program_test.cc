// Random points of the design space, on random programs and on every target.

#include "tests/support/random_program.h"

#include <gtest/gtest.h>

#include "ir/verify.h"
#include "runtime/device.h"
#include "tests/support/checking.h"
#include "tests/support/random_chain.h"
#include "tests/support/random_conv_program.h"
#include "tests/support/random_groups.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_quantised.h"

namespace tilewright::testing {
namespace {

/// One of each kind of values. A run on other seeds takes the time for all.
const size_t kCases = std::getenv("TILEWRIGHT_SEEDS") != nullptr ? kAllCases : 4;

struct RandomCase {
  Schedule schedule;
  std::vector<int64_t> sizes;
};

using Generator = RandomProgram (*)(Random&);

/// Throws Error if the rules offer a schedule that is refused for anything but a limit.
RandomCase random_case(int64_t seed, Generator generate = random_program) {
  constexpr int kAttempts = 100;
  Random random(seed);
  const RandomProgram program = generate(random);
  Target target =
      *architecture(random.pick(std::array{"sm_90", "sm_90", "sm_89", "sm_80", "sm_75"}));
  target.processors = random.pick(std::array{2, 4, 132});
  for (int attempt = 1;; ++attempt) {
    std::string taken;
    const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
      // The newest instructions match the fewest programs, so they get more than an even share.
      const bool takes_first = name.starts_with("group") && random.chance(0.4);
      const auto position =
          static_cast<size_t>(takes_first ? 0 : random.below(std::ssize(options)));
      taken += fmt::format(" {}={}", name, options[position]);
      return position;
    };
    try {
      return {derived(parse(program.text), chooser, target), program.sizes};
    } catch (const Error& error) {
      const std::string_view reason = error.what();
      const bool is_limit =
          reason.starts_with("the kernel needs") || reason.starts_with("no choice of");
      if (is_limit && attempt < kAttempts) continue;
      throw Error(fmt::format("{}\n{}{}{}", reason, program.text, target.arch_name(), taken));
    }
  }
}

void expect_right_in_simulator(Generator generate, const Seeds& seeds) {
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    try {
      const auto [schedule, sizes] = random_case(seed, generate);
      verify(state_of(schedule).program);
      EXPECT_TRUE(is_right_in_simulator(schedule, sizes, kCases)) << "\nseed " << seed;
    } catch (const Error& error) {
      ADD_FAILURE() << error.what() << "\nseed " << seed;
    }
  }
}

TEST(RandomPrograms, AreRightInTheSimulator) {
  expect_right_in_simulator(random_program, Seeds(250));
}

TEST(RandomChains, AreRightInTheSimulator) { expect_right_in_simulator(random_chain, Seeds(24)); }

TEST(RandomGathers, AreRightInTheSimulator) {
  expect_right_in_simulator(random_gather_program, Seeds(80));
}

TEST(RandomPagedAttention, IsRightInTheSimulator) {
  expect_right_in_simulator(random_paged_attention, Seeds(8));
}

TEST(RandomGroups, AreRightInTheSimulator) { expect_right_in_simulator(random_groups, Seeds(30)); }

TEST(RandomPrograms, ReachEveryRule) {
  const Seeds seeds(400);
  std::map<std::string, int64_t> reached;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    for (const auto& [name, choice] : decisions_of(state_of(random_case(seed).schedule).trace)) {
      ++reached[name + "=" + choice];
    }
  }
  for (const char* decision :
       {"group=wgmma", "group=mma", "group=wmma", "group=dp4a", "group=plain", "product=direct",
        "parts=4", "reduce=across_threads", "row=registers", "row=reread", "row_threads=64",
        "unrolled_terms=3"}) {
    EXPECT_GT(reached[decision], 0) << decision;
  }
}

TEST(RandomPrograms, HaveARightReference) {
  const Seeds seeds(30);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    Random random(seed);
    const RandomProgram program = random_program(random);
    EXPECT_TRUE(
        is_right_in_simulator(reference_schedule(parse(program.text), hopper()), program.sizes))
        << "\nseed " << seed;
  }
}

TEST(RandomConvolutions, AreRightInTheSimulator) {
  expect_right_in_simulator(random_conv_program, Seeds(40));
}

TEST(RandomQuantisedLayers, AreRightInTheSimulator) {
  expect_right_in_simulator(random_quantised_program, Seeds(30));
}

TEST(RandomPrograms, ReplayToTheSameSource) {
  const Seeds seeds(40);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_case(seed).schedule;
    EXPECT_EQ(source_of(saved_and_replayed(schedule)), source_of(schedule)) << summary_of(schedule);
  }
}

TEST(RandomPrograms, Compile) {
  const Seeds seeds(12);
  int64_t rejected = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const kir::Plan plan = plan_of(random_case(seed).schedule);
    try {
      EXPECT_FALSE(fast_binary(plan).image.empty());
    } catch (const ScheduleError& error) {
      std::cout << "seed " << seed << ": " << error.what() << "\n";
      ++rejected;
    }
  }
  EXPECT_LE(rejected, (seeds.end - seeds.first) / 5) << "too many spill";
}

void expect_right_on_gpu(Generator generate, const Seeds& seeds) {
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    try {
      const auto [schedule, sizes] = random_case(seed, generate);
      EXPECT_TRUE(is_right_on_device(schedule, sizes, kAllCases)) << "\nseed " << seed;
      ++checked;
    } catch (const ScheduleError& error) {
      std::cout << "seed " << seed << ": " << error.what() << "\n";
    } catch (const Error& error) {
      ADD_FAILURE() << error.what() << "\nseed " << seed;
    }
  }
  std::cout << "checked " << checked << " schedules\n";
  EXPECT_GE(checked, (seeds.end - seeds.first) * 4 / 5) << "too many spill";
}

TEST(RandomProgramsGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_gpu(random_program, Seeds(40));
}

TEST(RandomConvolutionsGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_gpu(random_conv_program, Seeds(30));
}

TEST(RandomGathersGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_gpu(random_gather_program, Seeds(20));
  expect_right_on_gpu(random_paged_attention, Seeds(8));
}

TEST(RandomQuantisedLayersGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_gpu(random_quantised_program, Seeds(30));
}

TEST(RandomGroupsGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_gpu(random_groups, Seeds(20));
}

TEST(RandomChainsGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_right_on_gpu(random_chain, Seeds(20));
}

}  // namespace
}  // namespace tilewright::testing
