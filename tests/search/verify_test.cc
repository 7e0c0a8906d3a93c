#include "search/measure/verify.h"

#include <gmock/gmock.h>

#include <array>
#include <set>

#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Tiles of up to 256 along `m` and of 128 along `n`, on 132 processors.
Schedule in_wide_tiles(const std::string& sizes, const std::string& tiles) {
  return derived(parse("matmul k=64 layout=nt " + sizes),
                 choosing({{"rows", "second"},
                           {"tiles", tiles},
                           {"warpgroups", "2"},
                           {"turns", "1"},
                           {"width", "256"},
                           {"cluster", "1x1"}}),
                 with_processors(132));
}

/// The width of the MMAs of such tiles when they are balanced.
int64_t mma_width(int64_t m, int64_t n) {
  const int64_t along_n = ceil_div(n, 128);
  const int64_t waves = ceil_div(along_n * ceil_div(m, 256), 132);
  return std::max<int64_t>(16 * ceil_div(m, 16 * (waves * 132 / along_n)), 144);
}

TEST(CoveringSizes, AreNoneForFixedSizes) {
  EXPECT_THAT(covering_sizes(in_wide_tiles("m=4096 n=4096", "whole"), {}), IsEmpty());
}

TEST(CoveringSizes, OfWholeTilesAreTheLeastAndAnOddOne) {
  const Schedule schedule = in_wide_tiles("m=0..4096 n=4096", "whole");
  EXPECT_THAT(covering_sizes(schedule, std::array<int64_t, 1>{1000}),
              ElementsAre(ElementsAre(0), ElementsAre(501)));
}

TEST(CoveringSizes, RunEachVersionOfABalancedLoopOnce) {
  for (const int64_t last : {1024, 4096}) {
    const Schedule schedule = in_wide_tiles(fmt::format("m=0..{} n=4096", last), "balanced");
    std::multiset widths{mma_width(last, 4096)};
    for (const std::vector<int64_t>& sizes : covering_sizes(schedule, std::array{last})) {
      if (sizes[0] > 0) widths.insert(mma_width(sizes[0], 4096));
    }
    EXPECT_THAT(widths, ElementsAre(144, 160, 176, 192, 208, 224, 240, 256)) << last;
  }
}

TEST(CoveringSizes, ReachEveryVersionInLongRangesAndInSeveral) {
  for (const auto& [least_n, largest] :
       {std::pair(4095, std::array<int64_t, 2>{400000, 4096}), {0, {4096, 4096}}}) {
    const Schedule schedule =
        in_wide_tiles(fmt::format("m=0..{} n={}..{}", largest[0], least_n, largest[1]), "balanced");
    std::set widths{mma_width(largest[0], largest[1])};
    for (const std::vector<int64_t>& sizes : covering_sizes(schedule, largest)) {
      if (sizes[0] > 0) widths.insert(mma_width(sizes[0], sizes[1]));
    }
    EXPECT_EQ(widths.size(), 8) << least_n;
  }
}

}  // namespace
}  // namespace tilewright::testing
