#include "ir/verify.h"

#include <gmock/gmock.h>

#include <functional>

#include "tests/ir/row_sums.h"

namespace tilewright {
namespace {

void expect_ill_formed(const Program& program, const char* message) {
  EXPECT_THAT([&] { verify(program); }, testing::ThrowsMessage<Bug>(testing::HasSubstr(message)));
}

void edit_buffer(RowSums& sums, BufferId id, const std::function<void(Buffer&)>& edit) {
  Buffer buffer = sums.program.buffer(id);
  edit(buffer);
  sums.program.replace(id, std::move(buffer));
}

TEST(Verify, AcceptsAWellFormedProgram) { EXPECT_NO_THROW(verify(RowSums(3, 4).plain())); }

TEST(Verify, NamesTheFaultInABlock) {
  const Index stray = Var::below("stray", 4);
  const std::vector<std::pair<const char*, std::function<void(RowSums&)>>> faults{
      {"block sum: an index uses stray, which is not in its scope",
       [&](RowSums& s) { s.block.value = s.program.load({s.x, {s.i, stray}}); }},
      {"a guard uses stray", [&](RowSums& s) { s.block.guard.require_less(stray, 2); }},
      {"a value uses stray", [&](RowSums& s) { s.block.value = Expr::index(stray); }},
      {"X has 2 axes, but 1 indices",
       [](RowSums& s) { s.block.value = s.program.load({s.x, {s.i}}); }},
      {"there is no buffer 7", [](RowSums& s) { s.block.target.buffer = BufferId{7}; }},
      {"it writes the input X", [](RowSums& s) { s.block.target = {s.x, {s.i, s.k}}; }},
      {"it loads f16 from X, which holds f32",
       [](RowSums& s) { s.block.value = Expr::load(f16, {s.x, {s.i, s.k}}); }},
      {"it stores f16 in S, which holds f32",
       [](RowSums& s) { s.block.value = Expr::cast(f16, s.block.value); }},
      {"exp cannot take 1 of i32",
       [](RowSums& s) { s.block.value = Expr::apply(Op::kExp, {Expr::index(s.k)}); }},
      {"+ cannot take 1 of f32",
       [](RowSums& s) { s.block.value = Expr::apply(Op::kAdd, {s.block.value}); }},
      {"not indexed by its spatial iterators", [](RowSums& s) { s.block.target.indices = {s.k}; }},
      {"no operation to combine with", [](RowSums& s) { s.block.combine.reset(); }},
      {"it cannot reduce f32 by *", [](RowSums& s) { s.block.combine = Op::kMul; }},
      {"its init is not f32", [](RowSums& s) { s.block.init = Scalar::of(i32, 0); }},
      {"the range of k does not cover its extent",
       [](RowSums& s) { s.block.iterators[1].extent = 5; }},
      {"i is defined twice", [](RowSums& s) { s.block.iterators[1] = s.block.iterators[0]; }},
  };
  for (const auto& [message, plant] : faults) {
    RowSums sums(3, 4);
    plant(sums);
    expect_ill_formed(sums.plain(), message);
  }
}

TEST(Verify, NamesTheFaultInABuffer) {
  const std::vector<std::pair<const char*, std::function<void(Buffer&)>>> faults{
      {"buffer X: it has 1 strides for 2 axes", [](Buffer& x) { x.strides = {1}; }},
      {"an input or output is not global", [](Buffer& x) { x.scope = Scope::kShared; }},
      {"its layout names axis 2", [](Buffer& x) { x.layout.axes = {{2}}; }},
      {"an extent uses n", [](Buffer& x) { x.shape[0] = Var::below("n", 4); }},
  };
  for (const auto& [message, plant] : faults) {
    RowSums sums(3, 4);
    edit_buffer(sums, sums.x, plant);
    expect_ill_formed(sums.plain(), message);
  }
}

TEST(Verify, NamesTheFaultInTheTree) {
  const RowSums sums(3, 4);
  const Loop loop = loop_over("r", 3);
  const Stmt block = sums.bound_to(0, 0);
  const std::vector<std::pair<const char*, Body>> faults{
      {"block sum: its id is used twice", {block, block}},
      {"a binding uses r", {sums.bound_to(loop.var, 0)}},
      {"loop r: its body is empty", {around(loop, {})}},
      {"an extent uses r", {around(loop, {around(loop_over("c", loop.var), {block})})}},
      {"multicast along a loop that does not enclose it",
       {around(loop_over("half", 2, Multicast{loop.id}), {block})}},
      {"loop ko: a fill is not a block inside it",
       {around(loop_over("ko", 2, Pipelined{{fresh_node_id()}}), {block})}},
      {"not a perfect nest", {make_stmt(Tile{fresh_node_id(), {block, block}})}},
      {"tensorized with no intrinsic", {make_stmt(Tile{fresh_node_id(), {block}, nullptr, true})}},
  };
  for (const auto& [message, body] : faults) expect_ill_formed(sums.with_body(body), message);
}

}  // namespace
}  // namespace tilewright
