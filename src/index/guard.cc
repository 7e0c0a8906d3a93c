#include "index/guard.h"

#include <algorithm>

#include "support/text.h"

namespace tilewright {
namespace {

bool follows_from(const Index& looser, const Index& tighter) {
  return (looser - tighter).range().min >= 0;
}

/// Where the quotient is all that is bounded, this needs no division and shows where the bound
/// lies.
Index simplest_form(const Index& condition) {
  const auto is_negative = [](const Term& term) { return term.scale < 0; };
  const std::vector<Term>& terms = condition.terms();
  if (std::ranges::count_if(terms, is_negative) != 1) return condition;
  return without_division(condition, *std::ranges::find_if(terms, is_negative));
}

}  // namespace

Index without_division(const Index& condition, const Term& quotient) {
  if (quotient.scale != -1 || quotient.lower == 1 || quotient.extent != Term::kUnbounded) {
    return condition;
  }
  const Index rest = condition - Index({quotient});
  return (rest + 1) * quotient.lower - 1 - quotient.whole();
}

bool Guard::implies(const Index& condition) const {
  return condition.range().min >= 0 || std::ranges::any_of(conditions_, [&](const Index& held) {
           return follows_from(condition, held);
         });
}

Guard& Guard::require(const Index& condition) {
  const Index index = simplest_form(condition);
  if (implies(index)) return *this;
  std::erase_if(conditions_, [&](const Index& held) { return follows_from(held, index); });
  conditions_.push_back(index);
  return *this;
}

Guard& Guard::require_within(const Index& index, const Index& extent) {
  return require(index).require_less(index, extent);
}

Guard& Guard::require_all(const Guard& other) {
  // The other's conditions have been compared with one another already.
  if (empty()) return *this = other;
  for (const Index& condition : other.conditions_) require(condition);
  return *this;
}

bool Guard::implies(const Guard& other) const {
  return std::ranges::all_of(other.conditions_,
                             [this](const Index& condition) { return implies(condition); });
}

bool Guard::mentions(const std::function<bool(const Var&)>& wanted) const {
  return std::ranges::any_of(conditions_,
                             [&](const Index& condition) { return condition.mentions(wanted); });
}

Guard Guard::substituted(const Substitution& substitution) const {
  Guard result;
  for (const Index& condition : conditions_) result.require(substitution(condition));
  return result;
}

Inequality as_inequality(const Index& condition) {
  std::vector<Term> negative;
  for (const Term& term : condition.terms()) {
    if (term.scale < 0) negative.push_back(term);
  }
  const Index left =
      Index(std::move(negative), std::min<int64_t>(condition.constant() + 1, 0)) * -1;
  return {left, condition + left + 1};
}

std::string to_string(const Guard& guard, const VarNamer& namer) {
  return join(guard.conditions(), " and ", [&](const Index& condition) {
    const auto [left, right] = as_inequality(condition);
    return to_string(left, namer) + " < " + to_string(right, namer);
  });
}

}  // namespace tilewright
