#include "lower/register_layout.h"

#include <algorithm>

namespace tilewright::lowering {

RegisterLayout::RegisterLayout(const Region& region, const std::vector<Index>& indices,
                               const Var& thread, const std::optional<Var>& reg)
    : registers_(reg ? reg->range().count() : 1) {
  for (size_t axis = region.size(); axis-- > 0;) {
    std::vector<Term> terms = indices[axis].terms();
    std::ranges::sort(terms, {}, &Term::scale);
    int64_t covered = 1;
    for (const Term& term : terms) {
      const bool is_thread = term.var() == thread;
      const bool is_given = is_thread || (reg && term.var() == reg);
      // A term that is no digit is left out, and `register_of` then finds no owner.
      if (!is_given || term.scale < covered || term.scale % covered != 0) continue;
      add_register_digit(axis, covered, term.scale / covered);
      const Digit digit{axis, term.scale, term.digit_range().count(), term.lower};
      (is_thread ? thread_digits_ : register_digits_).push_back(digit);
      covered = digit.lower * digit.extent;
    }
    add_register_digit(axis, covered, ceil_div(region[axis].extent, covered));
  }
}

void RegisterLayout::add_register_digit(size_t axis, int64_t lower, int64_t extent) {
  if (extent <= 1) return;
  register_digits_.push_back({axis, lower, extent, registers_});
  registers_ = checked_mul(registers_, extent);
}

std::optional<Index> RegisterLayout::register_of(const std::vector<Index>& indices,
                                                 const Var& thread) const {
  const auto value_of = [&](const Digit& part) {
    return digit(indices[part.axis], part.lower, part.extent);
  };
  for (const Digit& part : thread_digits_) {
    if (value_of(part) != digit(thread, part.step, part.extent)) return std::nullopt;
  }
  Index number;
  for (const Digit& part : register_digits_) number += value_of(part) * part.step;
  if (number.mentions(thread)) return std::nullopt;
  return number;
}

}  // namespace tilewright::lowering
