#include "ir/print.h"

#include <gmock/gmock.h>

#include "frontend/workload.h"
#include "tests/ir/row_sums.h"

namespace tilewright {
namespace {

TEST(PrintProgram, ShowsEveryConversionAndGuard) {
  const Workload workload = parse(R"(
      size M in 1..64
      input X: f16[M, 8] strides [16, 1]
      let Top: f32[i: M] = amax(k: 8) pad(X[i, k - 1], 0)
      output Y: f16[i: M] = relu(Top[i] - 0.5) * (i + 1)
      allow tf32)");
  EXPECT_EQ(to_string(impl_of(workload).program), R"(size M in 1..64
input X: f16[M, 8] strides [16, 1]
output Y: f16[M]
allow tf32
global Top: f32[M]
for i < M
  for k < 8
    Top: Top[i] max= f32(X[i, k - 1] where 0 < k else 0.0)  from -inf
for i < M
  Y: Y[i] = f16(max(Top[i] - 0.5, 0.0) * f32(i + 1))
)");
}

TEST(PrintProgram, ShowsModesAndDeclaresABufferAroundItsAccesses) {
  RowSums sums(10, 8);
  const BufferId cache =
      sums.program.add({.name = "Xs",
                        .type = f32,
                        .shape = {10, 8},
                        .scope = Scope::kShared,
                        .layout = {.axes = {{1, 4}, {0}, {1, 1, 4}}, .swizzle = 32, .copies = 2}});
  const Loop tile = loop_over("i", 3, Distributed{2, 1});
  const Loop row = loop_over("i", 4, Bound{Unit::kWarp});
  const Loop column = loop_over("k", 8, Pipelined{{fresh_node_id()}, 3, 1});
  const Index i = Index(tile.var) * 4 + row.var;
  const Block load{std::get<Pipelined>(column.mode).fills[0],
                   "load",
                   {{sums.i, 10, false, i}, {sums.k, 8, false, column.var}},
                   {},
                   {cache, {sums.i, sums.k}},
                   sums.block.value};
  sums.block.value = sums.program.load(load.target);
  const Body step{make_stmt(load),
                  make_stmt(Tile{fresh_node_id(), {sums.bound_to(i, column.var)}})};
  EXPECT_EQ(to_string(sums.with_body({around(tile, {around(row, {around(column, step)})})})),
            R"(input X: f32[10, 8]
output S: f32[10]
for i < 3  distributed(workers 2, band 1)
  for i_2 < 4  on warp
    for k < 8  pipeline(fill {load}, depth 3, lag 1, producer warpgroup)
      shared Xs: f32[10, 8] layout [axis1 / 4, axis0, axis1 % 4] swizzle 32 copies 2
      load: Xs[4 * i + i_2, k] = X[4 * i + i_2, k]  if 4 * i + i_2 < 10
      tile
        sum: S[4 * i + i_2] += Xs[4 * i + i_2, k]  from 0.0  if 4 * i + i_2 < 10
)");
}

TEST(PrintProgram, MarksAVariableThatIsNotInScope) {
  const RowSums sums(3, 4);
  EXPECT_THAT(to_string(sums.with_body({sums.bound_to(Var::below("lost", 3), 0)})),
              testing::HasSubstr("S[?lost] += X[?lost, 0]"));
}

}  // namespace
}  // namespace tilewright
