#include "ir/evaluate.h"

#include <gmock/gmock.h>

#include <array>

#include "ir/verify.h"
#include "tests/ir/row_sums.h"
#include "tests/support/tensors.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<double> result_of(const Program& program, const Tensor& input) {
  return numbers_in(evaluate(program, {&input, 1}).at(0));
}

std::vector<double> sums_by_hand(const Tensor& x) {
  std::vector<double> sums(x.shape[0]);
  for (int64_t i = 0; i < x.elements(); ++i) sums[i / x.shape[1]] += x.get(i).as_double();
  return sums;
}

// The evaluator takes up to 256 iterations at once, so the extents lie on both sides of that.
TEST(Evaluate, AnyTilingAndOrderOfLoopsGivesTheSameSums) {
  constexpr std::array kExtents{1, 2, 3, 7, 16, 50, 129, 256, 257};
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t rows = random.pick(kExtents);
    const int64_t columns = random.pick(kExtents);
    const int64_t height = random.pick(kExtents);
    const int64_t width = random.pick(kExtents);
    const RowSums sums(rows, columns);
    std::vector<Loop> loops{loop_over("io", ceil_div(rows, height)), loop_over("ii", height),
                            loop_over("ko", ceil_div(columns, width)), loop_over("ki", width)};
    Stmt nest = sums.bound_to(Index(loops[0].var) * height + loops[1].var,
                              Index(loops[2].var) * width + loops[3].var);
    while (!loops.empty()) {
      const auto next = loops.begin() + random.below(std::ssize(loops));
      nest = around(*next, {nest});
      loops.erase(next);
    }
    const Program program = sums.with_body({nest});
    verify(program);
    const Tensor x = small_integers(f32, {rows, columns}, random);
    ASSERT_EQ(result_of(program, x), sums_by_hand(x)) << "trial " << trial;
  }
}

TEST(Evaluate, FusedLoopsGiveTheSameSums) {
  Random random(2);
  const RowSums sums(37, 23);
  const Tensor x = small_integers(f32, {37, 23}, random);
  const Loop outer = loop_over("outer", 9);
  const Loop inner = loop_over("inner", 100);
  const Index fused = Index(outer.var) * 100 + inner.var;
  for (const Stmt& block :
       {sums.bound_to(fused / 23, fused % 23), sums.bound_to(fused % 37, fused / 37)}) {
    const Program program = sums.with_body({around(outer, {around(inner, {block})})});
    EXPECT_EQ(result_of(program, x), sums_by_hand(x));
  }
}

TEST(Evaluate, GuardsSkipIterations) {
  const Tensor x = tensor_of(f32, {2, 4}, {1, 2, 4, 8, 16, 32, 64, 128});
  RowSums sums(2, 4);
  const Loop row = loop_over("i", 2);
  Loop column = loop_over("k", 4);
  column.guard.require_less(Index(column.var) + row.var, 3);
  const Stmt nest = around(row, {around(column, {sums.bound_to(row.var, column.var)})});
  EXPECT_THAT(result_of(sums.with_body({nest}), x), ElementsAre(7, 48));

  sums.block.guard.require_less(sums.k, 2);
  EXPECT_THAT(result_of(sums.plain(), x), ElementsAre(3, 48));
}

TEST(Evaluate, AGuardedLoadIsNotMadeWhereItsGuardFails) {
  RowSums sums(1, 3);
  const Index next = Index(sums.k) + 1;
  sums.block.value =
      Expr::where(Guard().require_less(next, 3), sums.program.load({sums.x, {sums.i, next}}),
                  Expr::constant(Scalar::of(f32, 100)));
  EXPECT_THAT(result_of(sums.plain(), tensor_of(f32, {1, 3}, {1, 2, 4})), ElementsAre(106));
}

TEST(Evaluate, ABlockSeesItsOwnEarlierResults) {
  RowSums sums(4, 1);
  const Index previous = Index(sums.i) - 1;
  const Expr so_far =
      Expr::where(Guard().require(previous), sums.program.load({sums.s, {previous}}),
                  Expr::constant(Scalar::of(f32, 0)));
  sums.block.value = Expr::apply(Op::kAdd, {so_far, sums.block.value});
  EXPECT_THAT(result_of(sums.plain(), tensor_of(f32, {4, 1}, {1, 2, 4, 8})),
              ElementsAre(1, 3, 7, 15));
}

TEST(Evaluate, SumsInOrderInF32) {
  EXPECT_THAT(
      result_of(RowSums(2, 3).plain(), tensor_of(f32, {2, 3}, {0x1p24, 1, 1, 1, 1, 0x1p24})),
      ElementsAre(0x1p24, 0x1p24 + 2));
}

TEST(Evaluate, InPlaceAddsToWhatIsThere) {
  RowSums sums(2, 2);
  sums.block.init.reset();
  std::array buffers{tensor_of(f32, {2, 2}, {1, 2, 3, 4}), tensor_of(f32, {2}, {10, 20})};
  evaluate_in_place(sums.plain(), buffers);
  EXPECT_THAT(numbers_in(buffers[1]), ElementsAre(13, 27));
}

TEST(Evaluate, ReportsWhatAWrongScheduleDoes) {
  const auto reports = [](const Program& program, const char* message) {
    EXPECT_THAT([&] { result_of(program, Tensor::zeros(f32, {3, 4})); },
                ThrowsMessage<Error>(HasSubstr(message)));
  };
  RowSums shifted(3, 4);
  shifted.block.value = shifted.program.load({shifted.x, {shifted.i, Index(shifted.k) + 1}});
  reports(shifted.plain(), "block sum accesses X[0, 4] out of bounds: its shape is [3, 4]");

  RowSums no_init(3, 4);
  no_init.block.init.reset();
  reports(no_init.plain(), "block sum reads S[0] before it is written");

  const RowSums sums(3, 4);
  const Loop too_few = loop_over("i", 2);
  reports(sums.with_body({around(too_few, {sums.bound_to(too_few.var, 0)})}),
          "S[2] is never written");
}

TEST(Evaluate, RejectsArgumentsThatDoNotFit) {
  Program program = RowSums(3, 4).plain();
  const auto rejects = [&](const std::vector<Tensor>& inputs, const std::vector<int64_t>& sizes,
                           const char* message) {
    EXPECT_THAT([&] { evaluate(program, inputs, sizes); },
                ThrowsMessage<InputError>(HasSubstr(message)));
  };
  rejects({}, {}, "has 1 inputs, but 0 are given");
  rejects({Tensor::zeros(f32, {4, 3})}, {},
          "X is f32[3, 4], but the tensor given for it is f32[4, 3]");
  rejects({Tensor::zeros(f16, {3, 4})}, {}, "given for it is f16[3, 4]");
  program.sizes.emplace_back("M", Interval{1, 8});
  rejects({Tensor::zeros(f32, {3, 4})}, {}, "has 1 dynamic sizes, but 0 are given");
  rejects({Tensor::zeros(f32, {3, 4})}, {9}, "M is 9, which is outside its range 1..8");
}

}  // namespace
}  // namespace tilewright
