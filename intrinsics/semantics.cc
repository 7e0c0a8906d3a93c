#include "intrinsics/semantics.h"

#include "support/map_to_vector.h"

namespace tilewright {
namespace {

Iterator make_iterator(std::string name, int64_t extent, bool reduces = false) {
  return {Var::below(std::move(name), extent), extent, reduces};
}

/// Adds a buffer that `iterators` span, and returns the access at them.
Access add_operand(Program& program, std::string name, DType type,
                   const std::vector<Iterator>& iterators) {
  const BufferRole role = program.buffers.empty() ? BufferRole::kOutput : BufferRole::kInput;
  Buffer buffer{std::move(name), type, {}, role};
  std::vector<Index> indices;
  for (const Iterator& iterator : iterators) {
    buffer.shape.push_back(iterator.extent);
    indices.emplace_back(iterator.var);
  }
  return {program.add(std::move(buffer)), std::move(indices)};
}

}  // namespace

Program copy_meaning(DType type, const std::vector<int64_t>& extents, bool of_zeros) {
  Program program;
  Block block{fresh_node_id(), of_zeros ? "zero" : "copy"};
  for (const int64_t extent : extents) block.iterators.push_back(make_iterator("x", extent));
  block.target = add_operand(program, "to", type, block.iterators);
  block.value = of_zeros ? Expr::constant(identity_of(Op::kAdd, type))
                         : program.load(add_operand(program, "from", type, block.iterators));
  program.body = {make_nest(std::move(block))};
  return program;
}

Program product_meaning(DType a, DType b, DType sum_type, int64_t m, int64_t n, int64_t k) {
  // The iterators of A, and of B.
  std::vector<Iterator> rows;
  std::vector<Iterator> columns;
  if (m != kNoAxis) rows = {make_iterator("i", m)};
  if (n != kNoAxis) columns = {make_iterator("j", n)};
  Program program;
  Block block{fresh_node_id(), "product", rows};
  block.iterators.insert(block.iterators.end(), columns.begin(), columns.end());
  block.target = add_operand(program, "C", sum_type, block.iterators);
  const Iterator term = make_iterator("k", k, /*reduces=*/true);
  for (auto* iterators : {&block.iterators, &rows, &columns}) iterators->push_back(term);

  const DType wide = is_float(sum_type) ? f32 : i32;
  const Expr left = Expr::cast(wide, program.load(add_operand(program, "A", a, rows)));
  const Expr right = Expr::cast(wide, program.load(add_operand(program, "B", b, columns)));
  block.value = Expr::cast(sum_type, Expr::apply(Op::kMul, {left, right}));
  block.combine = Op::kAdd;
  program.body = {make_nest(std::move(block))};
  return program;
}

std::vector<Emission::Argument> register_arguments(const kir::Call& call) {
  return map_to_vector(call.operands, [](const kir::Operand& operand) {
    return Emission::Argument(std::get<kir::RegisterTile>(operand).first);
  });
}

Fragment accumulator_fragment(Unit issuer, int64_t columns) {
  const Var thread = Var::below("thread", threads_in(issuer));
  const Var reg = Var::below("reg", columns / 2);
  constexpr int64_t kLanesInRow = kAccumulatorSquare / kAccumulatorPair;
  constexpr int64_t kSquaresDown = kAccumulatorWarpRows / kAccumulatorSquare;
  const Index square = reg / kAccumulatorPair;
  const Index row = thread / kWarpThreads * kAccumulatorWarpRows +
                    square % kSquaresDown * kAccumulatorSquare +
                    thread / kLanesInRow % kAccumulatorSquare;
  const Index column = square / kSquaresDown * kAccumulatorSquare +
                       thread % kLanesInRow * kAccumulatorPair + reg % kAccumulatorPair;
  return {thread, reg, {row, column}};
}

int64_t distance_along(const kir::TileLayout& layout, size_t axis, int64_t steps) {
  return evaluate(layout.offset,
                  [&](const Var& var) { return var == layout.coordinates[axis] ? steps : 0; });
}

}  // namespace tilewright
