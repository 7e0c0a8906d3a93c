#include "lower/cpu_guards.h"

#include <algorithm>

namespace tilewright::lowering {
namespace {

/// A lower or an upper bound of the index over all values of the variable.
Index extreme_over(const Index& index, const Var& var, int64_t Interval::* end) {
  const auto [outer, inner] = separate(index, [&](const Var& other) { return other == var; });
  return outer + inner.range().*end;
}

Guard needed_by_one(const Node& node) {
  if (const auto* assign = node.as<Assign>()) return assign->guard;
  Guard inner = needed_by(node.body);
  if (const auto* branch = node.as<When>()) return inner.require_all(branch->guard);
  Guard needed;
  if (const auto* loop = node.as<For>()) {
    for (const Index& condition : inner.conditions()) {
      needed.require(extreme_over(condition, loop->var, &Interval::max));
    }
  }
  return needed;
}

void collect_conditions(const Expr& value, std::vector<Index>& conditions) {
  if (const auto* apply = value.as<Apply>()) {
    for (const Expr& operand : apply->operands) collect_conditions(operand, conditions);
  }
  const auto* where = value.as<Where>();
  // A constant inside is a reduction's initial value, whose guard mostly fails.
  if (where == nullptr || where->inside.as<Scalar>() != nullptr) return;
  const std::vector<Index>& own = where->guard.conditions();
  conditions.insert(conditions.end(), own.begin(), own.end());
  collect_conditions(where->inside, conditions);
}

/// The conditions of `whole_in`, before those that never hold are dropped. They form a list,
/// because a Guard would keep such a condition and drop those that it implies.
std::vector<Index> whole_conditions(std::span<const Node> nodes, const Guard& known) {
  std::vector<Index> all;
  for (const Node& node : nodes) {
    std::vector<Index> conditions;
    if (const auto* branch = node.as<When>()) conditions = branch->guard.conditions();
    if (const auto* assign = node.as<Assign>()) {
      conditions = assign->guard.conditions();
      collect_conditions(assign->value, conditions);
    }
    // Cases exclude one another, so a whole tile asks for none of them.
    if (has_cases(node)) continue;
    for (const Index& inner : whole_conditions(node.body, known)) {
      const auto* loop = node.as<For>();
      conditions.push_back(loop != nullptr ? extreme_over(inner, loop->var, &Interval::min)
                                           : inner);
    }
    for (Index& condition : conditions) {
      if (!known.implies(Guard().require(condition))) all.push_back(std::move(condition));
    }
  }
  return all;
}

}  // namespace

Guard needed_by(std::span<const Node> nodes) {
  std::vector<Guard> each;
  for (const Node& node : nodes) {
    const bool only_declares = node.as<Declare>() != nullptr || node.as<kir::Stmt>() != nullptr;
    if (!only_declares) each.push_back(needed_by_one(node));
  }
  Guard common;
  for (const Guard& one : each) {
    for (const Index& condition : one.conditions()) {
      const auto needs_it = [&](const Guard& other) {
        return other.implies(Guard().require(condition));
      };
      if (std::ranges::all_of(each, needs_it)) common.require(condition);
    }
  }
  return common;
}

bool is_tile(const Node& node) {
  return node.mode<Unrolled>() != nullptr || node.mode<Vectorized>() != nullptr;
}

Guard whole_in(std::span<const Node> nodes, const Guard& known) {
  Guard whole;
  for (const Index& condition : whole_conditions(nodes, known)) {
    if (condition.range().max >= 0) whole.require(condition);
  }
  return whole;
}

std::optional<int64_t> slope_in(const Index& index, const Var& var) {
  const Index inner = separate(index, [&](const Var& other) { return other == var; }).inner;
  const int64_t slope = inner.terms().empty() ? 0 : inner.terms().front().scale;
  return inner == var * slope ? std::optional(slope) : std::nullopt;
}

}  // namespace tilewright::lowering
