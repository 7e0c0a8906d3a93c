#include "analysis/masks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "analysis/weights.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

std::optional<Index> as_index_arithmetic(const Apply& apply) {
  const std::optional<Index> a = as_index(apply.operands.front());
  const std::optional<Index> b = as_index(apply.operands.back());
  if (!a || !b) return std::nullopt;
  if (apply.op == Op::kAdd) return *a + *b;
  if (apply.op == Op::kSub) return *a - *b;
  if (apply.op == Op::kNeg) return *a * -1;
  if (apply.op == Op::kMul && a->as_constant()) return *b * a->constant();
  if (apply.op == Op::kMul && b->as_constant()) return *a * b->constant();
  return std::nullopt;
}

/// Adds to `guard` what follows for the indices where `condition` has the value `holds`. Returns
/// whether that is all that it says.
bool add_conjuncts(const Expr& condition, bool holds, Guard& guard) {
  const auto* test = condition.as<Apply>();
  if (test == nullptr) return false;
  if (test->op == Op::kNot) return add_conjuncts(test->operands[0], !holds, guard);
  if (test->op == (holds ? Op::kAnd : Op::kOr)) {
    const bool has_first = add_conjuncts(test->operands[0], holds, guard);
    return add_conjuncts(test->operands[1], holds, guard) && has_first;
  }
  if (test->op != Op::kLess && test->op != Op::kLessEqual) return false;
  const std::optional<Index> low = as_index(test->operands[0]);
  const std::optional<Index> high = as_index(test->operands[1]);
  if (!low || !high) return false;
  const Index room = *high - *low - (test->op == Op::kLess ? 1 : 0);
  guard.require(holds ? room : (room * -1) - 1);
  return true;
}

/// What an operation on f32 comes to, if one of its operands decides that.
std::optional<Expr> decided(Op op, const Expr& a, const Expr& b, Absorption absorption) {
  const bool is_lenient = absorption == Absorption::kLenient;
  if (op == Op::kSub) {
    // A base is finite unless its row's weights are NaN anyway.
    if (as_base(b) && a == b) return Expr::constant(Scalar::of(f32, 0));
    if ((as_base(b) || is_lenient) && is_constant(a, kMinusInfinity)) return a;
  }
  for (const auto& [one, other] : {std::pair{a, b}, std::pair{b, a}}) {
    if (op == Op::kMul && is_constant(one, 1)) return other;
    if (is_lenient && op == Op::kMul && is_constant(one, 0)) return one;
    if (is_lenient && op == Op::kAdd && is_constant(one, kMinusInfinity)) return one;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Index> as_index(const Expr& value) {
  if (value.type() != DType::kI32) return std::nullopt;
  std::optional<Index> index;
  if (const auto* constant = value.as<Scalar>()) index = constant->as_int();
  if (const auto* plain = value.as<Index>()) index = *plain;
  if (const auto* apply = value.as<Apply>()) index = as_index_arithmetic(*apply);
  const bool is_exact = index && std::in_range<std::int32_t>(index->range().min) &&
                        std::in_range<std::int32_t>(index->range().max);
  return is_exact ? index : std::nullopt;
}

std::optional<Guard> as_guard(const Expr& condition) {
  Guard guard;
  return add_conjuncts(condition, /*holds=*/true, guard) ? std::optional(guard) : std::nullopt;
}

std::optional<Where> as_mask(const Expr& value) {
  const auto* select = value.as<Apply>();
  if (select == nullptr || select->op != Op::kSelect) return std::nullopt;
  const std::vector<Expr>& sides = select->operands;
  // Between two constants, as in a mask that is added, the lesser is the one that hides.
  const auto* yes = sides[1].as<Scalar>();
  const auto* no = sides[2].as<Scalar>();
  if (yes == nullptr && no == nullptr) return std::nullopt;
  const bool holds = yes == nullptr || (no != nullptr && no->as_double() < yes->as_double());
  Guard guard;
  const bool is_all = add_conjuncts(sides[0], holds, guard);
  if (guard.empty() && !is_all) return std::nullopt;
  return Where{guard, is_all ? sides[holds ? 1 : 2] : value, sides[holds ? 2 : 1]};
}

Expr folded(const Expr& value, Absorption absorption) {
  const auto fold = [&](const Expr& part) { return folded(part, absorption); };
  if (const auto* where = value.as<Where>()) {
    const Expr inside = fold(where->inside);
    const Expr outside = fold(where->outside);
    const bool is_one = inside.as<Scalar>() != nullptr && inside == outside;
    return is_one ? inside : Expr::where(where->guard, inside, outside);
  }
  const auto* operation = value.as<Apply>();
  if (operation == nullptr) return value;
  const std::vector<Expr> operands = map_to_vector(operation->operands, fold);
  if (std::ranges::all_of(operands, [](const Expr& e) { return e.as<Scalar>() != nullptr; })) {
    const auto scalars = map_to_vector(operands, [](const Expr& e) { return *e.as<Scalar>(); });
    return Expr::constant(apply(operation->op, value.type(), scalars));
  }
  if (operation->op == Op::kSelect && operands[1] == operands[2]) return operands[1];
  if (value.type() == f32 && operands.size() == 2) {
    if (auto result = decided(operation->op, operands[0], operands[1], absorption)) return *result;
  }
  return with_operands(value, operands);
}

bool is_constant(const Expr& value, double number) {
  return value.as<Scalar>() != nullptr && value.as<Scalar>()->as_double() == number;
}

}  // namespace tilewright
