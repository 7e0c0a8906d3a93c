#include "search/anchors.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace tilewright {
namespace {

using ::testing::AllOf;
using ::testing::Gt;
using ::testing::Lt;
using ::testing::Optional;

/// Bound by memory up to 256, and by arithmetic from there.
double ideal(int64_t size) { return std::max(16.0, static_cast<double>(size) / 16); }

std::map<int64_t, Anchor> ideal_anchors(std::initializer_list<int64_t> sizes) {
  std::map<int64_t, Anchor> anchors;
  for (const int64_t size : sizes) anchors[size] = {ideal(size), 1};
  return anchors;
}

TEST(NextAnchor, HalvesTheRangeOnALogarithmicScale) {
  EXPECT_EQ(next_anchor(ideal_anchors({4096}), 2, ideal), 128);
}

TEST(NextAnchor, PrefersAGapInWhichTheTimeRises) {
  EXPECT_EQ(next_anchor(ideal_anchors({16, 64, 256, 512}), 2, ideal), 384);
}

TEST(NextAnchor, IsFoundInANarrowAndFlatRangeUntilNoSizeIsLeft) {
  EXPECT_THAT(next_anchor(ideal_anchors({224, 256}), 201, ideal), Optional(Gt(200)));
  EXPECT_EQ(next_anchor(ideal_anchors({2, 3, 4}), 2, ideal), std::nullopt);
}

TEST(NextAnchor, IsBelowTheFirstWhileTheTimeStillFalls) {
  EXPECT_THAT(next_anchor(ideal_anchors({512, 1024}), 2, ideal), Optional(Lt(512)));
}

TEST(NextAnchor, IsInTheGapThatTheKnownKernelsServeWorst) {
  const auto stepped = [](int64_t size) { return ideal(size > 512 && size < 1024 ? 1024 : size); };
  EXPECT_THAT(next_anchor(ideal_anchors({128, 256, 512, 1024, 4096}), 2, stepped),
              Optional(AllOf(Gt(512), Lt(1024))));
}

TEST(NextAnchor, ReturnsOnceToASearchThatFellShortOfItsNeighbours) {
  std::map<int64_t, Anchor> anchors = ideal_anchors({64, 128, 256, 512});
  anchors[128].microseconds = 1.06 * ideal(128);
  EXPECT_EQ(next_anchor(anchors, 2, ideal), 128);
  anchors[128].searches = 2;
  EXPECT_NE(next_anchor(anchors, 2, ideal), 128);
}

TEST(NextAnchor, ReturnsToTheLeastIfALargerSizeWasFaster) {
  std::map<int64_t, Anchor> anchors = ideal_anchors({16, 128});
  anchors[16].microseconds = 1.15 * ideal(16);
  EXPECT_EQ(next_anchor(anchors, 2, ideal), 16);
}

TEST(NextAnchor, GoesOnAroundASizeWithNoRightKernel) {
  std::map<int64_t, Anchor> anchors = ideal_anchors({4, 4096});
  anchors[16] = {std::nullopt, 1};
  EXPECT_THAT(next_anchor(anchors, 4, ideal), Optional(AllOf(Gt(16), Lt(4096))));
}

}  // namespace
}  // namespace tilewright
