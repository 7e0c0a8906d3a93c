// Random points of the warp-level and plain branches, on ragged problems and on every target.

#include <gmock/gmock.h>

#include "ir/verify.h"
#include "rules/product_groups.h"
#include "rules/rule_list.h"
#include "runtime/device.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"

namespace tilewright::testing {
namespace {

constexpr std::array kArchitectures{"sm_75", "sm_80", "sm_86", "sm_89", "sm_90"};

struct Branch {
  const char* name;
  std::vector<const char*> types;
};

const std::vector<Branch>& warp_branches() {
  static const std::vector<Branch> kBranches{
      {"mma", {"f16", "bf16", "f32 allow=tf32", "f16,i8"}},
      {"mma", {"i8", "u8,i8", "i8,u8", "u8", "e4m3", "e5m2,e4m3 allow=fp8_sums"}},
      {"wmma", {"f16", "bf16", "i8", "u8", "u8,bf16"}},
      {"wmma_f16_sums", {"f16 allow=f16_sums"}},
      {"dp4a", {"i8", "u8,i8", "i8,u8", "u8"}},
      {"plain", {"f32", "f32", "f16", "i8", "bf16,e4m3"}},
  };
  return kBranches;
}

std::string ragged_matmul(Random& random, int64_t largest) {
  const auto size = [&] {
    const int64_t any = random.between(2, random.chance(0.2) ? 20 : largest);
    return random.chance(0.6) ? round_up(any, 16) : any;
  };
  const std::array sizes{size(), size(), size()};
  return fmt::format("matmul m={} n={} k={} layout={}{}", sizes[0], sizes[1], sizes[2],
                     random.pick(std::array{"nn", "nt", "tn", "tt"}),
                     random.chance(0.15) ? " batch=2" : "");
}

std::string ragged_convolution(Random& random) {
  const auto channels = [&] { return random.pick(std::array{3, 8, 16, 20}); };
  const std::array sizes{channels(), channels()};
  const int64_t stride = random.between(1, 2);
  return fmt::format("conv2d n=2 h=6 w=7 c={} k={} r=3 s=2 pad=1 stride={} layout={}", sizes[0],
                     sizes[1], stride, random.pick(std::array{"nhwc", "nchw"}));
}

/// The seeds take the branches and the architectures in turn.
Schedule random_warp_schedule(int64_t seed, int64_t largest) {
  Random random(seed);
  const Branch& branch = warp_branches()[seed % std::ssize(warp_branches())];
  const Target target = *architecture(kArchitectures[seed % std::ssize(kArchitectures)]);
  const std::vector<Tiling> tilings = warp_tilings(target);
  const Tiling& tiling = *std::ranges::find(tilings, branch.name, &Tiling::name);
  while (true) {
    std::string text =
        random.chance(0.2) ? ragged_convolution(random) : ragged_matmul(random, largest);
    text += fmt::format(" dtype={}", random.pick(branch.types));
    text += random.pick(std::array{"", " epilogue=bias,relu", " epilogue=residual"});
    Schedule schedule = make_schedule(parse(text), target, at_random(random));
    try {
      apply_rules(schedule, {auto_inline, tile_products({tiling})});
      // The target may lack the instruction for these types.
      if (decisions_of(schedule.state().trace).empty()) continue;
      apply_rules(schedule, {auto_bind});
      for (const Postproc& postproc : default_postprocs()) postproc(schedule);
    } catch (const ScheduleError& error) {
      throw Error(fmt::format("seed {} on {}: {}: {}", seed, target.arch_name(),
                              summary_of(schedule), error.what()));
    }
    return schedule;
  }
}

TEST(RandomWarpSchedules, AreRightInTheSimulator) {
  const Seeds seeds(60);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    SCOPED_TRACE(seed);
    const Schedule schedule = random_warp_schedule(seed, 90);
    verify(schedule.state().program);
    EXPECT_TRUE(is_right_in_simulator(schedule));
  }
}

TEST(RandomWarpSchedules, ReplayToTheSameSource) {
  const Seeds seeds(12);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_warp_schedule(seed, 3000);
    EXPECT_EQ(source_of(Schedule::from_json(schedule.to_json())), source_of(schedule))
        << summary_of(schedule);
  }
}

TEST(RandomWarpSchedules, CompileForTheirTargets) {
  const Seeds seeds(12);
  int64_t spilled = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_warp_schedule(seed, 150);
    try {
      EXPECT_FALSE(compile_cuda(source_of(schedule), schedule.state().target.arch).image.empty());
    } catch (const ScheduleError& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("spill")) << summary_of(schedule);
      ++spilled;
    }
  }
  EXPECT_LE(spilled, (seeds.end - seeds.first) / 5);
}

TEST(RandomWarpSchedulesGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  const Seeds seeds(30);
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    try {
      EXPECT_TRUE(is_right_on_gpu(random_warp_schedule(seed, 300))) << "seed " << seed;
      ++checked;
    } catch (const ScheduleError& error) {
      std::cout << "seed " << seed << ": " << error.what() << "\n";
    }
  }
  EXPECT_GE(checked, (seeds.end - seeds.first) * 4 / 5);
}

}  // namespace
}  // namespace tilewright::testing
