#include "ir/expr.h"

#include <algorithm>

#include "support/map_to_vector.h"
#include "support/overloaded.h"

namespace tilewright {
namespace {

DType result_type(Op op, DType operand) {
  if (op >= Op::kLess && op <= Op::kNotEqual) return DType::kBool;
  if (is_decoding(op)) return f32;
  return is_encoding(op) ? i32 : operand;
}

/// Rebuilds an expression from its rewritten leaves and guards.
Expr rebuild(const Expr& expr, const std::function<Expr(const Expr&)>& leaf,
             const std::function<Guard(const Guard&)>& in_guards) {
  if (const auto* where = expr.as<Where>()) {
    return Expr::where(in_guards(where->guard), rebuild(where->inside, leaf, in_guards),
                       rebuild(where->outside, leaf, in_guards));
  }
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr) return leaf(expr);
  std::vector<Expr> operands;
  operands.reserve(apply->operands.size());
  for (const Expr& operand : apply->operands) operands.push_back(rebuild(operand, leaf, in_guards));
  return with_operands(expr, std::move(operands));
}

void visit_loads(const Expr& expr, const Guard& guard,
                 const std::function<void(const Access&, const Guard&)>& visit) {
  if (const auto* access = expr.as<Access>()) {
    visit(*access, guard);
  } else if (const auto* apply = expr.as<Apply>()) {
    for (const Expr& operand : apply->operands) visit_loads(operand, guard, visit);
  } else if (const auto* where = expr.as<Where>()) {
    visit_loads(where->inside, Guard(guard).require_all(where->guard), visit);
    visit_loads(where->outside, guard, visit);
  }
}

}  // namespace

Expr::Expr(ExprNode node) : node_(std::make_shared<const ExprNode>(std::move(node))) {}

Expr Expr::constant(Scalar value) { return Expr({value.type, value}); }
Expr Expr::index(Index value) { return Expr({DType::kI32, std::move(value)}); }
Expr Expr::load(DType type, Access access) { return Expr({type, std::move(access)}); }

Expr Expr::apply(Op op, std::vector<Expr> operands) {
  ensure(op != Op::kCast && !operands.empty(), "a cast is made by Expr::cast");
  const DType type = operands.back().type();
  int64_t size = 1;
  for (const Expr& operand : operands) {
    const bool is_condition = op == Op::kSelect && &operand == operands.data();
    ensure(operand.type() == (is_condition ? DType::kBool : type), "operands have one type");
    size += operand.size();
  }
  return Expr({result_type(op, type), Apply{op, std::move(operands)}, size});
}

Expr Expr::cast(DType type, Expr value) {
  if (value.type() == type) return value;
  const int64_t size = value.size() + 1;
  return Expr({type, Apply{Op::kCast, {std::move(value)}}, size});
}

Expr Expr::where(Guard guard, Expr inside, Expr outside) {
  ensure(inside.type() == outside.type(), "both sides of a guard have one type");
  if (guard.empty()) return inside;
  if (const auto* nested = inside.as<Where>(); nested != nullptr && nested->outside == outside) {
    guard.require_all(nested->guard);
    inside = Expr(nested->inside);
  }
  const DType type = inside.type();
  const int64_t size = inside.size() + outside.size() + 1;
  return Expr({type, Where{std::move(guard), std::move(inside), std::move(outside)}, size});
}

DType Expr::type() const { return node_->type; }
int64_t Expr::size() const { return node_->size; }

bool Expr::operator==(const Expr& other) const {
  return node_ == other.node_ || (type() == other.type() && node_->kind == other.node_->kind);
}

Expr with_operands(const Expr& expr, std::vector<Expr> operands) {
  const Op op = expr.as<Apply>()->op;
  if (op == Op::kCast) return Expr::cast(expr.type(), std::move(operands[0]));
  return Expr::apply(op, std::move(operands));
}

void for_each_load(const Expr& expr,
                   const std::function<void(const Access&, const Guard&)>& visit) {
  visit_loads(expr, {}, visit);
}

Expr replace_loads(const Expr& expr, const std::function<Expr(const Expr& load)>& replace) {
  return rebuild(
      expr, [&](const Expr& leaf) { return leaf.as<Access>() != nullptr ? replace(leaf) : leaf; },
      [](const Guard& guard) { return guard.substituted({}); });
}

Expr bit_field(const Expr& word, const Index& first, int64_t count) {
  const auto whole = [](int64_t value) { return Expr::constant(Scalar::of_int(i32, value)); };
  Expr field = Expr::cast(i32, word);
  if (first != 0) {
    field = Expr::apply(Op::kShiftRight, {field, first.as_constant() ? whole(first.constant())
                                                                     : Expr::index(first)});
  }
  return Expr::apply(Op::kBitAnd, {field, whole((int64_t{1} << count) - 1)});
}

void for_each_index(const Expr& expr, const std::function<void(const Index&)>& visit) {
  match(
      expr.node().kind, [](const Scalar&) {}, [&](const Index& index) { visit(index); },
      [&](const Access& access) { std::ranges::for_each(access.indices, std::cref(visit)); },
      [&](const Apply& apply) {
        for (const Expr& operand : apply.operands) for_each_index(operand, visit);
      },
      [&](const Where& where) {
        std::ranges::for_each(where.guard.conditions(), std::cref(visit));
        for_each_index(where.inside, visit);
        for_each_index(where.outside, visit);
      });
}

Expr replace_indices(const Expr& expr, const std::function<Index(const Index&)>& replace) {
  const auto in_leaf = [&](const Expr& leaf) {
    if (const auto* index = leaf.as<Index>()) return Expr::index(replace(*index));
    const auto* access = leaf.as<Access>();
    if (access == nullptr) return leaf;
    return Expr::load(leaf.type(),
                      {access->buffer, map_to_vector(access->indices, std::cref(replace))});
  };
  return rebuild(expr, in_leaf, [&](const Guard& guard) {
    Guard result;
    for (const Index& condition : guard.conditions()) result.require(replace(condition));
    return result;
  });
}

void for_each_lookup(const Expr& expr, const std::function<void(const Lookup&)>& visit) {
  for_each_index(expr, [&](const Index& index) { for_each_lookup(index, visit); });
}

Expr substitute(const Expr& expr, const Substitution& substitution) {
  return replace_indices(expr, [&](const Index& index) { return substitution(index); });
}

bool mentions(const Expr& expr, const std::function<bool(const Var&)>& wanted) {
  const auto in_index = [&](const Index& index) { return index.mentions(wanted); };
  const auto in_expr = [&](const Expr& part) { return mentions(part, wanted); };
  return match(
      expr.node().kind, [](const Scalar&) { return false; }, in_index,
      [&](const Access& access) { return std::ranges::any_of(access.indices, in_index); },
      [&](const Apply& apply) { return std::ranges::any_of(apply.operands, in_expr); },
      [&](const Where& where) {
        return where.guard.mentions(wanted) || in_expr(where.inside) || in_expr(where.outside);
      });
}

bool mentions(const Expr& expr, const Var& var) {
  return mentions(expr, [&](const Var& other) { return other == var; });
}

}  // namespace tilewright
