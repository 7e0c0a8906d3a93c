// Random points of the warp-level and plain branches, on ragged problems and on every target.

#include <gmock/gmock.h>

#include "ir/verify.h"
#include "rules/gpu/rules.h"
#include "rules/rules.h"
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

/// A schedule, and a value for each of its ranges.
struct WarpCase {
  Schedule schedule;
  std::vector<int64_t> sizes;
};

/// A size that is at times a range, whose value then goes to `sizes`.
std::string size_or_range(Random& random, int64_t size, std::vector<int64_t>& sizes) {
  if (random.chance(0.85)) return std::to_string(size);
  sizes.push_back(size);
  return fmt::format("1..{}", size + random.between(1, 100));
}

std::string ragged_matmul(Random& random, int64_t largest, std::vector<int64_t>& sizes) {
  const bool is_deep = random.chance(0.1);
  std::string text = "matmul";
  for (const char* key : {"m", "n", "k"}) {
    const int64_t any = random.between(2, random.chance(0.2) ? 20 : largest);
    int64_t size = random.chance(0.6) ? round_up(any, 16) : any;
    if (is_deep) size = *key == 'k' ? 512 : any % 32 + 2;
    text += fmt::format(" {}={}", key, size_or_range(random, size, sizes));
  }
  text += fmt::format(" layout={}", random.pick(std::array{"nn", "nt", "tn", "tt"}));
  for (const char* key : {"lda", "ldb", "ldc"}) {
    if (is_deep || !random.chance(0.15)) continue;
    text += fmt::format(" {}={}", key, round_up(largest, 16) + 112 + random.below(3));
  }
  return text + (sizes.empty() && random.chance(0.2) ? " batch=2" : "");
}

std::string ragged_convolution(Random& random, std::vector<int64_t>& sizes) {
  const int64_t groups = random.chance(0.25) ? 2 : 1;
  std::string text =
      fmt::format("conv2d n={} h=5 w=8 groups={} ", size_or_range(random, 2, sizes), groups);
  text += random.pick(std::array{"r=3 s=2 pad=1", "r=1 s=1", "r=2 s=2 stride=2"});
  for (const char* key : {"c", "k"}) {
    text += fmt::format(" {}={}", key, groups * random.pick(std::array{3, 8, 16, 20}));
  }
  return text + fmt::format(" layout={}", random.pick(std::array{"nhwc", "nchw"}));
}

/// The seeds take the branches and the architectures in turn.
WarpCase random_warp_case(int64_t seed, int64_t largest) {
  Random random(seed);
  const Branch& branch = warp_branches()[seed % std::ssize(warp_branches())];
  const Target target = *architecture(kArchitectures[seed % std::ssize(kArchitectures)]);
  const std::vector<Tiling> tilings = warp_tilings(target);
  const Tiling& tiling = *std::ranges::find(tilings, branch.name, &Tiling::name);
  while (true) {
    std::vector<int64_t> sizes;
    std::string text = random.chance(0.2) ? ragged_convolution(random, sizes)
                                          : ragged_matmul(random, largest, sizes);
    text += fmt::format(" dtype={}", random.pick(branch.types));
    text += random.pick(std::array{"", " epilogue=bias,relu", " epilogue=residual"});
    Schedule schedule = make_schedule(parse(text), target, at_random(random));
    try {
      apply_rules(schedule, {auto_inline, tile_products({tiling})});
      // The target may lack the instruction for these types.
      if (decisions_of(state_of(schedule).trace).empty()) continue;
      apply_rules(schedule, {auto_bind});
      for (const Postproc& postproc : default_postprocs()) postproc(schedule);
    } catch (const ScheduleError& error) {
      throw Error(fmt::format("seed {} on {}: {}: {}", seed, target.arch_name(),
                              summary_of(schedule), error.what()));
    }
    return {schedule, sizes};
  }
}

TEST(RandomWarpSchedules, AreRightInTheSimulator) {
  const Seeds seeds(60);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    SCOPED_TRACE(seed);
    const auto [schedule, sizes] = random_warp_case(seed, 90);
    verify(state_of(schedule).program);
    EXPECT_TRUE(is_right_in_simulator(schedule, sizes));
  }
}

TEST(RandomWarpSchedules, ReplayToTheSameSource) {
  const Seeds seeds(12);
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_warp_case(seed, 3000).schedule;
    EXPECT_EQ(source_of(Schedule::from_json(schedule.to_json())), source_of(schedule))
        << summary_of(schedule);
  }
}

TEST(RandomWarpSchedules, CompileForTheirTargets) {
  const Seeds seeds(12);
  int64_t spilled = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    const Schedule schedule = random_warp_case(seed, 150).schedule;
    try {
      EXPECT_FALSE(fast_binary(plan_of(schedule)).image.empty());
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
      const auto [schedule, sizes] = random_warp_case(seed, 300);
      EXPECT_TRUE(is_right_on_device(schedule, sizes)) << "seed " << seed;
      ++checked;
    } catch (const ScheduleError& error) {
      std::cout << "seed " << seed << ": " << error.what() << "\n";
    }
  }
  EXPECT_GE(checked, (seeds.end - seeds.first) * 4 / 5);
}

}  // namespace
}  // namespace tilewright::testing
