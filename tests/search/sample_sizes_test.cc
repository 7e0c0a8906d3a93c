#include "search/ranges/sample_sizes.h"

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

std::map<int64_t, SampleSize> ideal_samples(std::initializer_list<int64_t> sizes) {
  std::map<int64_t, SampleSize> samples;
  for (const int64_t size : sizes) samples[size] = {ideal(size), 1};
  return samples;
}

TEST(NextSampleSize, HalvesTheRangeOnALogarithmicScale) {
  EXPECT_EQ(next_sample_size(ideal_samples({4096}), 2, ideal), 128);
}

TEST(NextSampleSize, PrefersAGapInWhichTheTimeRises) {
  EXPECT_EQ(next_sample_size(ideal_samples({16, 64, 256, 512}), 2, ideal), 384);
}

TEST(NextSampleSize, IsFoundInANarrowAndFlatRangeUntilNoSizeIsLeft) {
  EXPECT_THAT(next_sample_size(ideal_samples({224, 256}), 201, ideal), Optional(Gt(200)));
  EXPECT_EQ(next_sample_size(ideal_samples({2, 3, 4}), 2, ideal), std::nullopt);
}

TEST(NextSampleSize, IsBelowTheFirstWhileTheTimeStillFalls) {
  EXPECT_THAT(next_sample_size(ideal_samples({512, 1024}), 2, ideal), Optional(Lt(512)));
}

TEST(NextSampleSize, IsInTheGapThatTheKnownKernelsServeWorst) {
  const auto stepped = [](int64_t size) { return ideal(size > 512 && size < 1024 ? 1024 : size); };
  EXPECT_THAT(next_sample_size(ideal_samples({128, 256, 512, 1024, 4096}), 2, stepped),
              Optional(AllOf(Gt(512), Lt(1024))));
}

TEST(NextSampleSize, ReturnsOnceToASearchThatFellShortOfItsNeighbours) {
  std::map<int64_t, SampleSize> samples = ideal_samples({64, 128, 256, 512});
  samples[128].microseconds = 1.06 * ideal(128);
  EXPECT_EQ(next_sample_size(samples, 2, ideal), 128);
  samples[128].searches = 2;
  EXPECT_NE(next_sample_size(samples, 2, ideal), 128);
}

TEST(NextSampleSize, ReturnsToTheLeastIfALargerSizeWasFaster) {
  std::map<int64_t, SampleSize> samples = ideal_samples({16, 128});
  samples[16].microseconds = 1.15 * ideal(16);
  EXPECT_EQ(next_sample_size(samples, 2, ideal), 16);
}

TEST(NextSampleSize, GoesOnAroundASizeWithNoRightKernel) {
  std::map<int64_t, SampleSize> samples = ideal_samples({4, 4096});
  samples[16] = {std::nullopt, 1};
  EXPECT_THAT(next_sample_size(samples, 4, ideal), Optional(AllOf(Gt(16), Lt(4096))));
}

}  // namespace
}  // namespace tilewright
