#include "index/guard.h"

#include <algorithm>

#include "tests/index/formula.h"

namespace tilewright {
namespace {

bool holds_at(const Guard& guard, const Point& point) {
  return std::ranges::all_of(guard.conditions(),
                             [&](const Index& held) { return value_at(held, point) >= 0; });
}

/// Bounds on one or two indices, so that some are looser forms of others.
struct Bounds {
  Guard guard;
  std::vector<std::function<bool(const Point&)>> meanings;

  Bounds(const Formula& a, const Formula& b) {
    for (int64_t count = draw(1, 4); count > 0; --count) {
      const Formula& formula = draw(0, 1) == 0 ? a : b;
      const int64_t limit = draw(formula.index.range().min, formula.index.range().max + 1);
      const bool is_upper = draw(0, 1) == 0;
      if (is_upper) {
        guard.require_less(formula.index, limit);
      } else {
        guard.require(formula.index - limit);
      }
      meanings.emplace_back(
          [=](const Point& point) { return (formula.meaning(point) < limit) == is_upper; });
    }
  }

  bool hold_at(const Point& point) const {
    return std::ranges::all_of(meanings, [&](const auto& holds) { return holds(point); });
  }
};

TEST(GuardProperty, HoldsExactlyWhereAllItsConditionsDo) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Bounds bounds(draw_formula(vars, 2), draw_formula(vars, 1));
    for (const Point& point : draw_points(vars)) {
      RC_ASSERT(holds_at(bounds.guard, point) == bounds.hold_at(point));
    }
  });
}

TEST(GuardProperty, ImpliesOnlyWhatFollows) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Formula a = draw_formula(vars, 2);
    const Formula b = draw_formula(vars, 1);
    const Bounds first(a, b);
    const Bounds second(a, b);
    RC_ASSERT(first.guard.implies(first.guard));
    const bool implies = first.guard.implies(second.guard);
    const Guard both = Guard(first.guard).require_all(second.guard);
    for (const Point& point : draw_points(vars)) {
      if (implies && first.hold_at(point)) RC_ASSERT(second.hold_at(point));
      RC_ASSERT(holds_at(both, point) == (first.hold_at(point) && second.hold_at(point)));
    }
  });
}

TEST(GuardProperty, AnInequalitySaysTheSameWithoutNegativeTerms) {
  check_property([] {
    const std::vector<Var> vars = draw_vars();
    const Formula formula = draw_formula(vars);
    const auto [left, right] = as_inequality(formula.index);
    for (const Index& side : {left, right}) {
      for (const Term& term : side.terms()) RC_ASSERT(term.scale > 0);
    }
    for (const Point& point : draw_points(vars)) {
      RC_ASSERT((value_at(left, point) < value_at(right, point)) == (formula.meaning(point) >= 0));
    }
  });
}

TEST(Guard, KeepsOnlyWhatRangesCannotProve) {
  const Index i = Var::below("i", 128);
  EXPECT_TRUE(Guard().require_within(i, 128).empty());
  EXPECT_EQ(to_string(Guard().require_within(i, 100)), "i < 100");
  EXPECT_EQ(to_string(Guard().require_less(i, 100).require_less(i, 90).require_less(i, 95)),
            "i < 90");
  EXPECT_EQ(to_string(Guard().require_within(i - 1, Var("M", {1, 4096}))), "0 < i and i < M + 1");
}

TEST(Guard, DropsWhatASubstitutionProves) {
  const Var i = Var::below("i", 128);
  const Guard guard = Guard().require_less(i, 100);
  const Index inner = Var::below("j", 32);
  EXPECT_TRUE(guard.substituted({i, inner + 64}).empty());
  EXPECT_EQ(to_string(guard.substituted({i, inner + 96})), "j < 4");
}

}  // namespace
}  // namespace tilewright
