#include "search/check/lane_forms.h"

#include <algorithm>

namespace tilewright::oracle {

int64_t Form::Digit::of(int64_t source) const {
  const int64_t quotient = lower == 1 ? source : floor_div(source, lower);
  return scale * (extent == Term::kUnbounded ? quotient : floor_mod(quotient, extent));
}

void Form::add(const Index& index, int64_t scale, std::span<const Slot> slots) {
  constant_ += scale * index.constant();
  for (const Term& term : index.terms()) {
    Digit digit{.scale = scale * term.scale, .lower = term.lower, .extent = term.extent};
    if (const Index* sum = term.sum()) {
      digit.sum.emplace_back(*sum, slots);
    } else {
      const auto slot = std::ranges::find(slots, term.var(), &Slot::var);
      ensure(slot != slots.end(), "an index has only sizes and its statement's iterators");
      digit.slot = &*slot;
    }
    digits_.push_back(std::move(digit));
  }
}

void Form::evaluate(size_t lanes, Column& out) const {
  const auto is_uniform = [](const Digit& digit) {
    return digit.slot != nullptr && !digit.slot->varies;
  };
  int64_t base = constant_;
  for (const Digit& digit : digits_)
    base += is_uniform(digit) ? digit.of(digit.slot->values[0]) : 0;
  std::fill_n(out.begin(), lanes, base);

  for (const Digit& digit : digits_) {
    if (is_uniform(digit)) continue;
    Column inner;
    if (digit.slot == nullptr) digit.sum.front().evaluate(lanes, inner);
    const Column& source = digit.slot != nullptr ? digit.slot->values : inner;
    if (digit.lower == 1 && digit.extent == Term::kUnbounded) {
      for (size_t lane = 0; lane < lanes; ++lane) out[lane] += digit.scale * source[lane];
    } else {
      for (size_t lane = 0; lane < lanes; ++lane) out[lane] += digit.of(source[lane]);
    }
  }
}

}  // namespace tilewright::oracle
