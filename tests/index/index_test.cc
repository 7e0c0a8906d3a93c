#include "index/index.h"

#include <gmock/gmock.h>

#include <limits>

#include "tests/index/formula.h"

namespace tilewright {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(IndexProperty, HasTheValueOfItsFormula) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Formula formula = draw_formula(vars);
    for (const Point& point : draw_points(vars)) {
      RC_ASSERT(value_at(formula.index, point) == formula.meaning(point));
    }
  });
}

TEST(IndexProperty, RangeAndDivisorHoldForEveryValue) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Formula formula = draw_formula(vars);
    const Interval range = formula.index.range();
    const int64_t divisor = formula.index.divisor();
    for (const Point& point : draw_points(vars)) {
      const int64_t value = formula.meaning(point);
      RC_ASSERT(range.min <= value);
      RC_ASSERT(value <= range.max);
      RC_ASSERT((divisor == 0 ? value : value % divisor) == 0);
    }
  });
}

TEST(IndexProperty, IsAlreadyInNormalForm) {
  check_property([] {
    const Index index = draw_formula(draw_vars()).index;
    RC_ASSERT(Index(index.terms(), index.constant()) == index);
  });
}

TEST(IndexProperty, SumsHaveOneFormInAnyOrder) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Index a = draw_formula(vars).index;
    const Index b = draw_formula(vars).index;
    RC_ASSERT(a + b == b + a);
    RC_ASSERT(a + a == a * 2);
    RC_ASSERT(a + a * -1 == Index(0));
  });
}

TEST(IndexProperty, QuotientAndRemainderRecombine) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Formula formula = draw_formula(vars);
    const int64_t n = draw_factor();
    const Index whole = formula.index / n * n + formula.index % n;
    const Index above = ceil_div(formula.index, n);
    for (const Point& point : draw_points(vars)) {
      RC_ASSERT(value_at(whole, point) == formula.meaning(point));
      RC_ASSERT(value_at(above, point) == -rounded_down(-formula.meaning(point), n));
    }
  });
}

TEST(IndexProperty, SubstitutionComposesValues) {
  check_property([] {
    const std::vector<Var> inner_vars = draw_vars();
    const Formula inner = draw_formula(inner_vars, 3);
    const std::vector<Var> outer_vars{Var("u", inner.index.range()), inner_vars[0]};
    const Formula outer = draw_formula(outer_vars);
    const Index composed = Substitution(outer_vars[0], inner.index)(outer.index);
    RC_ASSERT(!composed.mentions(outer_vars[0]));
    for (Point point : draw_points(inner_vars)) {
      point[outer_vars[0].id()] = inner.meaning(point);
      RC_ASSERT(value_at(composed, point) == outer.meaning(point));
    }
  });
}

TEST(IndexProperty, SeparatedPartsAddUp) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Formula formula = draw_formula(vars);
    const auto [outer, inner] = separate(formula.index, [&](const Var& v) { return v == vars[0]; });
    RC_ASSERT(!outer.mentions(vars[0]));
    for (const Point& point : draw_points(vars)) {
      RC_ASSERT(value_at(outer, point) + value_at(inner, point) == formula.meaning(point));
    }
  });
}

// Regions and tiles are read off the form, so here the form matters and not only the value.
TEST(IndexProperty, FusingAndSplittingUndoEachOther) {
  check_property([] {
    std::vector<Var> loops;
    Index flat;
    int64_t total = 1;
    for (int64_t count = draw(1, 4); count > 0; --count) {
      const int64_t extent = draw_factor() + draw(1, 2);
      flat += Index(loops.emplace_back(Var::below("i", extent))) * total;
      total *= extent;
    }
    const Var fused = Var::below("f", total);
    Substitution fuse;
    int64_t lower = 1;
    for (const Var& loop : loops) {
      RC_ASSERT(digit(flat, lower, loop.range().count()) == Index(loop));
      fuse.set(loop, digit(fused, lower, loop.range().count()));
      lower *= loop.range().count();
    }
    RC_ASSERT(fuse(flat) == Index(fused));
  });
}

TEST(Index, CarriesOutTheDivisionsThatRangesDecide) {
  const Index x = Var::below("x", 96);
  const Index y = Var::below("y", 8);
  const std::vector<std::pair<Index, std::string>> cases{
      {(x * 8 + y) / 8, "x"},
      {(x * 8 + y) % 8, "y"},
      {(x * 8 + y) / 48, "x / 6"},
      {(x * 8 + y) % 48, "8 * (x % 6) + y"},
      {(x * 8 + y) / 4, "2 * x + y / 4"},
      {x / 4 / 3, "x / 12"},
      {x % 12 % 4, "x % 4"},
      {x % 12 / 4, "x / 4 % 3"},
      {x % 4 + x / 4 % 8 * 4, "x % 32"},
      {(y + 16) / 8, "2"},
      {(y - 8) % 8, "y"},
      {(x + y) / 5, "(x + y) / 5"},
      {Index(7) - x / 2, "0 - x / 2 + 7"},
  };
  for (const auto& [index, text] : cases) EXPECT_EQ(to_string(index), text);
}

TEST(Index, KeepsAVariableThatHasOneValue) {
  const Var unit = Var::below("u", 1);
  EXPECT_EQ(Index(unit).as_var(), unit);
  EXPECT_TRUE((Index(unit) * 4 + 1).mentions(unit));
  EXPECT_EQ((Index(unit) * 3 + 8).divisor(), 8);
}

TEST(Index, VariablesOfOneNameAreDistinct) {
  const Var a = Var::below("i", 4);
  const Var b = Var::below("i", 4);
  EXPECT_EQ((Index(a) - b).range(), (Interval{-3, 3}));
}

TEST(Index, SubstitutesAllAtOnce) {
  const Var a = Var::below("a", 4);
  const Var b = Var::below("b", 4);
  Substitution swap(a, b);
  swap.set(b, a);
  EXPECT_EQ(to_string(swap(Index(a) * 4 + b)), "4 * b + a");
}

TEST(Index, ReportsOverflow) {
  const Index large = Index(Var::below("x", 1 << 30)) * (int64_t{1} << 40);
  const auto overflows = ThrowsMessage<InputError>(HasSubstr("overflows 64 bits"));
  EXPECT_THAT([&] { large.range(); }, overflows);
  EXPECT_THAT([&] { return large * (1 << 30); }, overflows);
  EXPECT_THAT([] { return Index(std::numeric_limits<int64_t>::max()) + 1; }, overflows);
}

TEST(Index, IsDividedOnlyByPositiveNumbers) {
  EXPECT_THAT([] { return Index(4) / 0; }, ThrowsMessage<Bug>(HasSubstr("positive number")));
}

}  // namespace
}  // namespace tilewright
