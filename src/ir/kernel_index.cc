#include "ir/kernel_index.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tilewright::kir {
namespace {

Expr digit_of(const Term& term, const std::function<Expr(const Var&)>& value_of,
              const std::function<Expr(const Lookup&, Interval)>& looked_up) {
  const bool wraps = term.extent != Term::kUnbounded;
  if (term.lower == 1 && !wraps) {
    return term.var() ? value_of(*term.var()) : looked_up(*term.lookup(), term.source->range);
  }

  // Whole periods lift a negative source to where truncating division rounds down.
  const Index source = term.whole();
  const int64_t period = term.lower * (wraps ? term.extent : 1);
  const int64_t lift = ceil_div(std::max<int64_t>(-source.range().min, 0), period);
  const Expr quotient = from_index(source + lift * period, value_of, looked_up) / term.lower;
  return wraps ? quotient % term.extent : quotient - lift;
}

}  // namespace

DType integer_type(Interval range) {
  const bool fits =
      std::in_range<std::int32_t>(range.min) && std::in_range<std::int32_t>(range.max);
  return fits ? DType::kI32 : DType::kI64;
}

Expr from_index(const Index& index, const std::function<Expr(const Var&)>& value_of,
                const std::function<Expr(const Lookup&, Interval)>& looked_up) {
  int64_t reach = std::abs(index.constant());  // No partial sum exceeds it.
  for (const Term& term : index.terms()) {
    const Interval digits = term.digit_range();
    const int64_t largest = std::max(std::abs(digits.min), std::abs(digits.max));
    reach = checked_add(reach, checked_mul(largest, std::abs(term.scale)));
  }
  const DType type = integer_type({0, reach});

  std::vector<Term> terms = index.terms();
  std::ranges::stable_sort(terms, std::greater{}, &Term::scale);
  Expr total = 0;
  for (const Term& term : terms) {
    const Expr part =
        Expr(std::abs(term.scale)) * resize(type, digit_of(term, value_of, looked_up));
    total = term.scale > 0 ? total + part : total - part;
  }
  return index.constant() < 0 ? total - -index.constant() : total + index.constant();
}

}  // namespace tilewright::kir
