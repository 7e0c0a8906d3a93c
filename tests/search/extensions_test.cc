// What a user adds to a design space.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "search/space/design_space.h"

namespace tilewright {
namespace {

Derivation first_point(const Extensions& extensions) {
  const DesignSpace space = design_space(parse("matmul m=64 n=64 k=64"),
                                         architecture("sm_90").value_or(Target{}), {}, extensions);
  Rejections rejections;
  return derive(
      space, [](std::string_view, std::span<const std::string>) { return size_t{0}; }, rejections);
}

TEST(UsersExtensions, ARuleDecidesBeforeTheBuiltInOnes) {
  const Rule rule = [](Schedule& schedule, BlockRef) { schedule.sample_categorical("mine", {7}); };
  EXPECT_EQ(decisions_of(first_point({.rules = {rule}}).path).at(0), (Decision{"mine", "7"}));
}

TEST(UsersExtensions, ACostFunctionSeesNamedFeaturesAndReplacesTheSeconds) {
  const auto doubled = [](const Estimate& built_in) {
    EXPECT_THAT(built_in.features,
                ::testing::Contains(::testing::Field(&Feature::name, ::testing::Ne(""))));
    return 2 * built_in.seconds;
  };
  const double seconds = first_point({}).estimate.value_or(Estimate{}).seconds;
  EXPECT_GT(seconds, 0);
  EXPECT_EQ(first_point({.cost = doubled}).estimate.value_or(Estimate{}).seconds, 2 * seconds);
}

}  // namespace
}  // namespace tilewright
