// Random index expressions, each beside its meaning in plain integers.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "index/index.h"
#include "tests/support/property.h"

namespace tilewright {

/// A value for each variable, by its id.
using Point = std::map<int64_t, int64_t>;

struct Formula {
  Index index;
  /// Computed without the index algebra.
  std::function<int64_t(const Point&)> meaning;
  std::string text;
};

inline int64_t value_at(const Index& index, const Point& point) {
  return evaluate(index, [&](const Var& var) { return point.at(var.id()); });
}

inline int64_t rounded_down(int64_t a, int64_t b) {
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

/// Mostly numbers that divide one another, since those are what the algebra rewrites.
inline int64_t draw_factor() {
  static constexpr std::array kFactors{1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 24, 32, 48};
  return kFactors.at(draw(0, std::ssize(kFactors) - 1));
}

inline std::vector<Var> draw_vars() {
  std::vector<Var> vars;
  for (const char* name : {"x", "y", "z"}) {
    const int64_t min = draw(0, 3) == 3 ? draw(-9, 9) : 0;
    const Var& var = vars.emplace_back(name, Interval{min, min + draw_factor() - 1});
    RC_LOG() << name << " in " << var.range().min << ".." << var.range().max << '\n';
  }
  return vars;
}

/// The corners of the variables' ranges, and some points inside.
inline std::vector<Point> draw_points(const std::vector<Var>& vars) {
  std::vector<Point> points;
  for (unsigned corner = 0; corner < 1U << vars.size(); ++corner) {
    Point at_corner;
    Point inside;
    for (size_t i = 0; i < vars.size(); ++i) {
      const Interval range = vars[i].range();
      at_corner[vars[i].id()] = ((corner >> i) & 1) != 0 ? range.max : range.min;
      inside[vars[i].id()] = draw(range.min, range.max);
    }
    points.insert(points.end(), {at_corner, inside});
  }
  return points;
}

inline Formula draw_formula(const std::vector<Var>& vars, int depth) {
  if (depth == 0) {
    const Var& var = vars.at(draw(0, std::ssize(vars) - 1));
    return {var, [id = var.id()](const Point& point) { return point.at(id); }, var.name()};
  }
  const Formula a = draw_formula(vars, depth - 1);
  const int64_t n = draw_factor();
  const auto with = [&](const Index& index, std::string_view op, int64_t operand, auto apply) {
    return Formula{index, [=](const Point& point) { return apply(a.meaning(point), operand); },
                   fmt::format("({} {} {})", a.text, op, operand)};
  };
  switch (draw(0, 7)) {
    case 0:
      return with(a.index * n, "*", n, std::multiplies{});
    case 1: {
      const int64_t offset = draw(-20, 20);
      return with(a.index + offset, "+", offset, std::plus{});
    }
    case 2:
    case 3:
      return with(a.index / n, "/", n, rounded_down);
    case 4:
      return with(a.index % n, "%", n,
                  [](int64_t x, int64_t m) { return x - m * rounded_down(x, m); });
    default: {
      const Formula b = draw_formula(vars, static_cast<int>(draw(0, depth - 1)));
      const int64_t scale = draw(0, 3) == 3 ? -n : n;
      return {a.index + b.index * scale,
              [=](const Point& point) { return a.meaning(point) + scale * b.meaning(point); },
              fmt::format("({} + {} * {})", a.text, scale, b.text)};
    }
  }
}

inline Formula draw_formula(const std::vector<Var>& vars) {
  Formula formula = draw_formula(vars, static_cast<int>(draw(0, 5)));
  RC_LOG() << formula.text << " became " << to_string(formula.index) << '\n';
  return formula;
}

}  // namespace tilewright
