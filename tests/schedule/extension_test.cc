// The queries and the intrinsics that a user's rule is written with.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/schedule/meaning.h"
#include "tests/schedule/programs.h"
#include "tilewright/queries.h"
#include "tilewright/user_intrinsic.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Queries, DescribeABlock) {
  Schedule s = unscheduled(kGroupedConvolution);
  const BlockRef product = s.get_block(0);
  const BlockInfo info = describe(s, product);
  EXPECT_TRUE(info.is_sum_of_products && info.is_unscheduled && info.result.is_temporary);
  EXPECT_EQ(info.iterators.at(3).extent, 3);
  EXPECT_TRUE(info.iterators.at(3).reduces);
  EXPECT_EQ(info.loads.at(0).buffer, "X");
  EXPECT_EQ(info.loads.at(0).type, f16);
  EXPECT_THAT(info.loads.at(0).axes,
              ElementsAre(ElementsAre(0), ElementsAre(1, 3), ElementsAre(2, 4)));

  s.set_scope(product, kResult, Scope::kRegister);
  s.unroll(s.get_loops(product).back());
  EXPECT_EQ(describe(s, product).result.scope, Scope::kRegister);
  EXPECT_FALSE(describe(s, product).is_unscheduled);
}

TEST(Queries, DescribeALoopAndTheTarget) {
  Schedule s = unscheduled(kRangedProduct);
  const std::vector<LoopRef> parts = s.split(s.get_loops(s.get_block(0))[0], {kRest, 2});
  s.bind(parts[1], Unit::kWarp);
  EXPECT_THAT(describe(s, parts[0]), ::testing::FieldsAre(4, true, std::nullopt));
  EXPECT_THAT(describe(s, parts[1]), ::testing::FieldsAre(2, false, Unit::kWarp));
  EXPECT_EQ(describe_target(s).architecture, 90);
}

TEST(Queries, FollowTheDataflow) {
  Schedule s = unscheduled(kRowStatistics);
  const std::vector<BlockRef> blocks = all_blocks(s);
  ASSERT_EQ(blocks.size(), 4);
  EXPECT_THAT(consumers_of(s, blocks[1]), ElementsAre(blocks[2], blocks[3]));
  EXPECT_THAT(producers_of(s, blocks[1]), ElementsAre(blocks[0]));
}

constexpr const char* kLargestOfFive = "input X: f32[5]\noutput Y: f32[] = amax(k: 5) X[k]";

TEST(UserIntrinsic, TakesOnlyATileOfItsMeaning) {
  const IntrinsicName max5 = register_intrinsic({"max5", kLargestOfFive, ""});
  Schedule s = unscheduled(kRowStatistics);
  std::vector<TileRef> tiles;
  for (const BlockRef block : {s.get_block(0), s.get_block(2)}) {
    s.cache_read(block, 0, Scope::kRegister);
    s.set_scope(block, kResult, Scope::kRegister);
    const std::vector<LoopRef> terms = s.split(s.get_loops(block)[1], {2, 5});
    s.decompose_reduction(block, terms[0]);
    tiles.push_back(s.blockize(terms[1]));
  }
  EXPECT_THAT([&] { s.tensorize(tiles[1], max5); },
              ThrowsMessage<ScheduleError>(HasSubstr("does not compute what max5")));
  EXPECT_THAT([&] { s.tensorize(tiles[0], {"max5", {f32}}); },
              ThrowsMessage<ScheduleError>(HasSubstr("takes no parameters")));
  s.tensorize(tiles[0], max5);
  EXPECT_THAT(Schedule::from_json(s.to_json()).ir(), HasSubstr("tile as max5"));
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(UserIntrinsic, IsRefusedWithTheCause) {
  const auto refused = [](const std::string& name, const std::string& meaning, const char* cause) {
    EXPECT_THAT([&] { register_intrinsic({name, meaning, ""}); },
                ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  refused("wgmma", kLargestOfFive, "the intrinsic family 'wgmma' exists already");
  refused("max-5", kLargestOfFive, "letters, digits and underscores");
  refused("bad", "input X: f32[4]\noutput Y: f32[] = Z[]", "cannot register the intrinsic 'bad'");
  refused("bad", "size N in 1..4\ninput X: f32[N]\noutput Y: f32[i: N] = X[i]", "must be fixed");
  refused("bad", "input X: f32[4]\noutput Y: f16[] = sum(k: 4) X[k]", "its terms' type");
  refused("bad", "input X: f32[4]\noutput Y: f32[i: 4] = X[i] * X[i]", "must read X once");
  refused("bad", "input X: f32[4]\noutput Y: f32[i: 4] = X[3 - i]", "must read X once");
  refused("bad", "input X: f32[4]\noutput Y: f32[i: 4] = X[i] + i", "only as indices");
  refused("bad", "input X: f32[300]\noutput Y: f32[i: 300] = X[i]", "must have 1 to 255");
  refused("bad", "input X: f32[2, 2] strides [4, 1]\noutput Y: f32[i: 2, j: 2] = X[i, j]",
          "X must be dense");
}

}  // namespace
}  // namespace tilewright::testing
