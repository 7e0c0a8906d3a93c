#include "search/measure/plan_message.h"

#include <gtest/gtest.h>

#include "ir/kernel_print.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::kir {
namespace {

TEST(PlanMessage, TensorMapsOfBothKindsArriveWhole) {
  PlanBuilder builder;
  const Memory in = builder.input("in", f16, {2, 5, 7, 8});
  TensorMapInfo recipe{"", in, {2, 5, 7, 8}, {280, 56, 8, 1}, {1, 1, 1, 8}};
  builder.kernel.maps.push_back(std::make_shared<const TensorMapInfo>(recipe));
  recipe.im2col = Im2col{{-1, -2}, {0, 3}, {4, 2}, 64};
  builder.kernel.maps.push_back(std::make_shared<const TensorMapInfo>(recipe));
  builder.plan.kernels = {builder.kernel};

  Message message;
  put_plan(message, builder.plan, {});
  EXPECT_EQ(to_string(take_plan(message)), to_string(builder.plan));
  EXPECT_TRUE(message.at_end());
}

}  // namespace
}  // namespace tilewright::kir
