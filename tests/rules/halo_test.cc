// The tiling that fetches a box of an image once for all taps.

#include <gmock/gmock.h>

#include "runtime/device.h"
#include "tests/support/checking.h"
#include "tests/support/random_conv.h"
#include "tests/support/random_conv_program.h"
#include "tests/support/random_matmul.h"
#include "tests/support/source_tree.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;

RandomProgram any_convolution(Random& random) {
  if (random.chance(0.7)) return random_conv_program(random);
  return {.text = "conv2d n=2 " + random_conv_keys(random)};
}

/// Checks a random schedule of each random convolution that the tiling takes.
void expect_halos_right(const std::optional<Target>& device, const Seeds& seeds) {
  int64_t checked = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    Random random(seed);
    const RandomProgram program = any_convolution(random);
    const Target target =
        device.value_or(*architecture(random.pick(std::array{"sm_90", "sm_80", "sm_75"})));
    bool is_taken = false;
    const auto chooser = [&](std::string_view name, std::span<const std::string> options) {
      const auto halo = std::ranges::find(options, "mma_halo");
      is_taken = is_taken || halo != options.end();
      return halo != options.end() ? static_cast<size_t>(halo - options.begin())
                                   : at_random(random)(name, options);
    };
    try {
      const Schedule schedule = derived(parse(program.text), chooser, target);
      if (!is_taken) continue;
      EXPECT_TRUE(device ? is_right_on_device(schedule, program.sizes, kAllCases)
                         : is_right_in_simulator(schedule, program.sizes, 2))
          << "\nseed " << seed;
      ++checked;
    } catch (const ScheduleError& error) {
      EXPECT_THAT(error.what(), ::testing::ContainsRegex("^(the kernel|no choice of)"))
          << program.text << "\nseed " << seed;
    }
  }
  EXPECT_GT(checked, (seeds.end - seeds.first) / 8);
}

TEST(Halos, AreRightInTheSimulator) { expect_halos_right(std::nullopt, Seeds(80)); }

TEST(HalosGpu, AreRight) {
  if (gpu_count() == 0) GTEST_SKIP() << "no GPU";
  expect_halos_right(resolve_target("cuda"), Seeds(120));
}

TEST(Halos, HoldAPlanarImageWithItsChannelsLast) {
  const Schedule schedule =
      derived(read(in_source_tree("workloads/conv_planar.tw")), choosing({{"group", "mma_halo"}}));
  EXPECT_THAT(schedule.ir(),
              HasSubstr("X_shared: bf16[128, 8, 130, 130] layout [axis0, axis2, axis3, axis1]"));
  // 128 pixels in rows of 32 need 6 x 34 of the image, where each tap by itself would fetch 128.
  EXPECT_THAT(schedule.ir(), HasSubstr(" < 204\n"));
  EXPECT_THAT(schedule.ir(), HasSubstr("mma<bf16, bf16, 16, 8>"));
  EXPECT_NO_THROW(fast_binary(plan_of(schedule)));
}

}  // namespace
}  // namespace tilewright::testing
