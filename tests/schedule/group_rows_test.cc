// group_rows, against the evaluator.

#include <gmock/gmock.h>

#include "analysis/contraction.h"
#include "tests/schedule/meaning.h"
#include "tests/schedule/programs.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

/// Its weights are `read`, and the other statements follow S.
Workload picking(std::string_view rows, std::string_view read = "pad(W[E[i], j, k], 1)",
                 std::string_view rest = "output Y: f32[j: 2, i: M] = S[i, j] + i") {
  return parse(fmt::format(R"(
    size M {}
    input E: i32[M]
    input X: f32[M, 3]
    input W: f32[3, 2, 3]
    let S: f32[i: M, j: 2] = sum(k: 3) X[i, k] * {}
    {})",
                           rows, read, rest));
}

/// The elements of the table that a block of the sort writes, for the keys in input 0.
std::vector<double> table_for(const Schedule& s, BlockRef block, const std::vector<double>& keys) {
  Program program = program_of(s);
  const BufferId id = site_of(s, block)->target.buffer;
  Buffer table = program.buffer(id);
  table.role = BufferRole::kOutput;
  program.replace(id, table);
  std::vector<Tensor> inputs;
  for (const BufferId input : program.with_role(BufferRole::kInput)) {
    inputs.push_back(Tensor::zeros(program.buffer(input).type, shape_of(program, input, {})));
  }
  inputs[0] = tensor_of(i32, inputs[0].shape, keys);
  return numbers_in(evaluate(program, inputs).back());
}

TEST(GroupRows, SortsStablyIntoWholeTiles) {
  Schedule s(picking("= 7"), "sm_90");
  const std::vector<BlockRef> sort = s.group_rows({s.get_block(0)}, 1, 2);
  EXPECT_EQ(product_rank(*site_of(s, s.get_block(std::ssize(sort)))), 2);
  const std::vector<double> keys{2, 0, 2147483647, 2, -1, 2, -9};
  EXPECT_THAT(table_for(s, sort.end()[-2], keys),
              ElementsAre(4, 6, 1, -1, 0, 3, 5, -1, 2, -1, -1, -1));
  EXPECT_THAT(table_for(s, sort.back(), keys), ElementsAre(2, 1, 2, 1, 1, 0));
}

TEST(GroupRows, KeepsTheResultAtAnyNumberOfRowsAndOfLevels) {
  for (const char* rows : {"= 1", "= 32", "= 257", "in 0..1", "in 0..9", "in 200..300"}) {
    for (const int64_t tile : {1, 4, 5}) {
      Schedule s(picking(rows), "sm_90");
      s.group_rows({s.get_block(0)}, 1, tile);
      for (std::uint64_t seed = 0; seed < 2; ++seed) {
        EXPECT_TRUE(Meaning(s.workload(), seed).is_kept_by(s)) << rows;
      }
    }
  }
}

TEST(GroupRows, GivesEachRowWorkThatGrowsWithTheLogarithmOfTheirNumber) {
  constexpr int64_t kRows = 1 << 24;
  Schedule s(picking(fmt::format("= {}", kRows)), "sm_90");
  int64_t points = 0;
  for (const BlockRef block : s.group_rows({s.get_block(0)}, 1, 128)) {
    const BlockSite site = site_of(s, block);
    int64_t own = 1;
    for (const Iterator& iterator : site->iterators) own *= iterator.extent.constant();
    points += own;
  }
  EXPECT_LT(points, 300 * kRows);
}

TEST(GroupRows, StoresEachSumInItsOwnRowForAnyOtherReader) {
  for (const char* rest : {"output Y: f32[j: 2] = sum(i: M) S[i, j] * i",
                           "output Y: f32[i: M] = S[i, 0] output Z: f32[i: M] = S[i, 1]",
                           "output Y: f32[i: M, j: 2] = S[i, j] + pad(W[E[i] + 2, j, 0], 5)"}) {
    Schedule s(picking("= 9", "(pad(W[E[i], j, k], 1) * pad(W[E[i] - 1, j, 0], 2))", rest),
               "sm_90");
    s.group_rows({s.get_block(0)}, 1, 4);
    EXPECT_TRUE(keeps_its_meaning(s));
  }
}

TEST(GroupRows, SortsOnceForProductsThatShareTheIndex) {
  Schedule s = unscheduled(kRoutedProducts);
  const std::vector<BlockRef> sort = s.group_rows({s.get_block(1), s.get_block(0)}, 1, 2);
  EXPECT_TRUE(keeps_its_meaning(s));
  EXPECT_EQ(blocks_of(program_of(s)).size(), sort.size() + 3);
  // The epilogue takes both sums in their sorted order.
  EXPECT_THAT(s.ir(), Not(::testing::ContainsRegex("[GU]\\[E_order")));
}

TEST(GroupRows, LetsTrimSkipTheTilesAndTheRowsThatAreEmpty) {
  Schedule s(picking("= 9"), "sm_90");
  const BlockRef product = s.get_block(0);
  const BlockRef store = s.get_block(1);
  s.group_rows({product}, 1, 4);
  s.set_scope(product, kResult, Scope::kShared);
  const std::vector<LoopRef> loops = s.get_loops(product);
  s.reverse_compute_at(store, loops[0]);
  s.distribute({loops[0]}, 2, 1);
  for (const LoopRef loop : loops) s.trim(loop);
  const BlockSite site = site_of(s, product);
  EXPECT_EQ(to_string(site.loops[0]->guard), "0 < E_filled[t]");
  EXPECT_EQ(to_string(site.loops[1]->guard), "r < E_filled[t]");
  EXPECT_TRUE(site.loops[2]->guard.empty());
  EXPECT_TRUE(keeps_its_meaning(s));
}

TEST(GroupRows, IsRefusedUnlessOneIndexPicksTheFactor) {
  for (const char* read : {"W[0, j, k]", "pad(W[E[i], j, k], 0) * i", "pad(W[E[k], j, i], 0)",
                           "pad(W[E[i], E[M - 1 - i], k], 0)"}) {
    Schedule s(picking("= 5", fmt::format("({})", read)), "sm_90");
    EXPECT_THAT([&] { s.group_rows({s.get_block(0)}, 1, 4); },
                ThrowsMessage<ScheduleError>(HasSubstr("through one index from data")))
        << read;
  }
  Schedule s(picking("= 5", "pad(W[E[i], j, k], 0)", R"(
    let T: f32[i: M, j: 2] = sum(k: 3) X[i, k] * pad(W[E[M - 1 - i], j, k], 0)
    output Y: f32[i: M, j: 2] = S[i, j] + T[i, j])"),
             "sm_90");
  EXPECT_THAT([&] { s.group_rows({s.get_block(0), s.get_block(1)}, 1, 4); },
              ThrowsMessage<ScheduleError>(HasSubstr("do not have that index in common")));
  EXPECT_THAT([&] { s.group_rows({s.get_block(0)}, 1, 0); },
              ThrowsMessage<ScheduleError>(HasSubstr("a tile needs a row")));
}

}  // namespace
}  // namespace tilewright::testing
