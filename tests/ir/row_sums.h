// A small program that is built by hand, so that tests can schedule it, or break it.
#pragma once

#include <utility>
#include <vector>

#include "ir/program.h"

namespace tilewright {

inline Loop loop_over(const char* name, const Index& extent, LoopMode mode = {}) {
  return {fresh_node_id(), Var::below(name, extent), extent, std::move(mode)};
}

inline Stmt around(Loop loop, Body body) {
  loop.body = std::move(body);
  return make_stmt(std::move(loop));
}

/// `S[i] = sum(k) X[i, k]`. The block is not yet in the program, and its bindings are zero.
struct RowSums {
  Program program;
  BufferId x;
  BufferId s;
  Var i;
  Var k;
  Block block;

  RowSums(int64_t rows, int64_t columns)
      : x(program.add({"X", f32, {rows, columns}, BufferRole::kInput})),
        s(program.add({"S", f32, {rows}, BufferRole::kOutput})),
        i(Var::below("i", rows)),
        k(Var::below("k", columns)),
        block{.id = fresh_node_id(),
              .name = "sum",
              .iterators = {{i, rows}, {k, columns, true}},
              .target = {s, {i}},
              .value = program.load({x, {i, k}}),
              .combine = Op::kAdd,
              .init = Scalar::of(f32, 0)} {}

  Stmt bound_to(Index row, Index column) const {
    Block bound = block;
    bound.iterators[0].binding = std::move(row);
    bound.iterators[1].binding = std::move(column);
    return make_stmt(std::move(bound));
  }

  Program with_body(Body body) const {
    Program whole = program;
    whole.body = std::move(body);
    return whole;
  }

  Program plain() const { return with_body({make_nest(block)}); }
};

}  // namespace tilewright
