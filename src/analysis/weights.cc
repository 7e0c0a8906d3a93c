#include "analysis/weights.h"

#include <limits>

namespace tilewright {
namespace {

Expr lowest_f32() { return Expr::constant(Scalar::of(f32, std::numeric_limits<float>::lowest())); }

/// Null unless the value applies `op`.
const std::vector<Expr>* operands_if(Op op, const Expr& value) {
  const auto* apply = value.as<Apply>();
  return apply != nullptr && apply->op == op ? &apply->operands : nullptr;
}

}  // namespace

Expr Weight::value() const {
  const Expr below = Expr::apply(Op::kSub, {term, base_of(maximum)});
  return Expr::apply(Op::kQuickExp2, {Expr::apply(Op::kMul, {below, rate})});
}

std::optional<Weight> as_weight(const Expr& value) {
  const auto* exponent = operands_if(Op::kQuickExp2, value);
  const auto* scaled = exponent != nullptr ? operands_if(Op::kMul, exponent->front()) : nullptr;
  const auto* below = scaled != nullptr ? operands_if(Op::kSub, scaled->front()) : nullptr;
  const std::optional<Expr> maximum = below != nullptr ? as_base(below->back()) : std::nullopt;
  if (!maximum) return std::nullopt;
  return Weight{below->front(), *maximum, scaled->back()};
}

Expr base_of(const Expr& maximum) { return Expr::apply(Op::kMax, {maximum, lowest_f32()}); }

std::optional<Expr> as_base(const Expr& value) {
  const auto* operands = operands_if(Op::kMax, value);
  if (operands == nullptr || operands->back() != lowest_f32()) return std::nullopt;
  return operands->front();
}

Expr rewrite_factors(const Expr& term,
                     const std::function<std::optional<Expr>(const Expr&)>& rewrite) {
  if (!is_float(term.type()) || byte_size(term.type()) == 1) return term;
  if (std::optional<Expr> rewritten = rewrite(term)) return *rewritten;
  const auto* apply = term.as<Apply>();
  if (apply == nullptr) return term;
  const Op op = apply->op;
  if (op != Op::kMul && op != Op::kDiv && op != Op::kCast && op != Op::kNeg) return term;
  std::vector<Expr> operands = apply->operands;
  operands[0] = rewrite_factors(operands[0], rewrite);
  if (op == Op::kMul) operands[1] = rewrite_factors(operands[1], rewrite);
  return with_operands(term, std::move(operands));
}

}  // namespace tilewright
