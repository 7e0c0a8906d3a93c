#include "runtime/size_formulas.h"

#include <gtest/gtest.h>

#include <array>

#include "support/random.h"

namespace tilewright::test {
namespace {

kir::Plan plan_with_two_sizes() {
  return {.sizes = {{kir::make_variable("M"), {0, 50}}, {kir::make_variable("N"), {0, 50}}}};
}

/// Each is made of earlier ones, so they share many parts. None is negative, or very large.
std::vector<kir::Expr> random_formulas(const kir::Plan& plan, Random& random) {
  std::vector<kir::Expr> made{plan.sizes[0].variable, plan.sizes[1].variable, 1, 7};
  while (made.size() < 16) {
    const kir::Expr a = random.pick(made);
    const kir::Expr b = random.pick(made);
    made.push_back(random.pick(std::array{a + b, a * b % 100, a / (b + 1), min(a, b), a - min(a, b),
                                          resize(DType::kI64, a)}));
  }
  return made;
}

TEST(SizeFormulas, AgreeWithThePlanInAnyOrder) {
  const kir::Plan plan = plan_with_two_sizes();
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    SizeFormulas formulas(plan.sizes);
    std::vector<std::pair<kir::Expr, SizeFormulas::Slot>> added;
    for (const kir::Expr& expr : random_formulas(plan, random)) {
      added.emplace_back(expr, formulas.add(expr));
    }
    const std::array sizes{random.between(0, 50), random.between(0, 50)};
    SizeFormulas::Values values(formulas, sizes, std::pmr::get_default_resource());
    for (int asked = 0; asked < 20; ++asked) {
      const auto [expr, slot] = random.pick(added);
      EXPECT_EQ(values[slot], plan.evaluate(expr, sizes)) << "seed " << seed;
    }
  }
}

TEST(SizeFormulas, ShareEqualPartsAndLeaveLaterOnesUncomputed) {
  const kir::Plan plan = plan_with_two_sizes();
  const kir::Expr m = plan.sizes[0].variable;
  SizeFormulas formulas(plan.sizes);
  const SizeFormulas::Slot tiles = formulas.add((m + 7) / 8);
  formulas.add(m / ((m + 7) / 8));
  EXPECT_EQ(formulas.add((m + 7) / 8), tiles);

  const std::array<int64_t, 2> empty{};
  EXPECT_EQ(SizeFormulas::Values(formulas, empty, std::pmr::get_default_resource())[tiles], 0);
}

}  // namespace
}  // namespace tilewright::test
