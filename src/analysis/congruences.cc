#include "analysis/congruences.h"

#include "analysis/masks.h"

namespace tilewright {
namespace {

/// A larger modulus would leave few iterators a second term.
constexpr int64_t kLargestModulus = 1024;

void add_conditions(const Expr& condition, std::vector<Expr>& conditions) {
  const auto* both = condition.as<Apply>();
  if (both == nullptr || both->op != Op::kAnd) return conditions.push_back(condition);
  for (const Expr& operand : both->operands) add_conditions(operand, conditions);
}

std::optional<int64_t> as_integer(const Expr& value) {
  const std::optional<Index> index = as_index(value);
  return index ? index->as_constant() : std::nullopt;
}

}  // namespace

std::optional<Congruence> as_congruence(const Expr& condition) {
  const auto* equal = condition.as<Apply>();
  if (equal == nullptr || equal->op != Op::kEqual) return std::nullopt;
  for (const size_t side : {0, 1}) {
    const auto* remainder = equal->operands[side].as<Apply>();
    if (remainder == nullptr || remainder->op != Op::kMod) continue;
    const std::optional<Index> dividend = as_index(remainder->operands[0]);
    const int64_t modulus = as_integer(remainder->operands[1]).value_or(0);
    const int64_t residue = as_integer(equal->operands[1 - side]).value_or(-1);
    if (dividend && 0 <= residue && residue < modulus && modulus <= kLargestModulus) {
      return Congruence{*dividend - residue, modulus};
    }
  }
  return std::nullopt;
}

SelectedTerm selected_term(const Block& reduction) {
  const Expr identity = Expr::constant(identity_of(*reduction.combine, reduction.value.type()));
  SelectedTerm term{{}, reduction.value};
  while (const auto* select = term.kept.as<Apply>()) {
    if (select->op != Op::kSelect || folded(select->operands[2]) != identity) break;
    add_conditions(select->operands[0], term.conditions);
    term.kept = Expr(select->operands[1]);
  }
  return term;
}

Expr value_of(const SelectedTerm& term, Op combine) {
  if (term.conditions.empty()) return term.kept;
  Expr all = term.conditions.front();
  for (size_t i = 1; i < term.conditions.size(); ++i) {
    all = Expr::apply(Op::kAnd, {all, term.conditions[i]});
  }
  return Expr::apply(Op::kSelect,
                     {all, term.kept, Expr::constant(identity_of(combine, term.kept.type()))});
}

std::optional<int64_t> plain_scale(const Index& index, const Var& var) {
  const Index own = separate(index, [&](const Var& other) { return other == var; }).inner;
  const int64_t scale = own.terms().empty() ? 0 : own.terms().front().scale;
  return own == Index(var) * scale ? std::optional(scale) : std::nullopt;
}

}  // namespace tilewright
