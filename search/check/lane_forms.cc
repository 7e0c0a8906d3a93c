#include "search/check/lane_forms.h"

#include <algorithm>

namespace tilewright::oracle {

int64_t Form::Digit::of(int64_t source) const {
  const int64_t quotient = lower == 1 ? source : floor_div(source, lower);
  return scale * (extent == Term::kUnbounded ? quotient : floor_mod(quotient, extent));
}

void Form::add(const Index& index, int64_t scale, const SlotFinder& slots) {
  constant_ += scale * index.constant();
  for (const Term& term : index.terms()) {
    Digit digit{.scale = scale * term.scale, .lower = term.lower, .extent = term.extent};
    if (const Index* sum = term.sum()) {
      digit.varies = digit.sum.emplace_back(*sum, slots).varies();
    } else {
      digit.slot = &slots(term);
      digit.varies = digit.slot->varies;
    }
    digits_.push_back(std::move(digit));
  }
}

bool Form::varies() const { return std::ranges::any_of(digits_, &Digit::varies); }

int64_t Form::uniform_part() const {
  int64_t part = constant_;
  for (const Digit& digit : digits_) {
    if (digit.varies) continue;
    part +=
        digit.of(digit.slot != nullptr ? digit.slot->values[0] : digit.sum.front().uniform_part());
  }
  return part;
}

void Form::evaluate(size_t lanes, Column& out) const {
  std::fill_n(out.begin(), lanes, uniform_part());
  for (const Digit& digit : digits_) {
    if (!digit.varies) continue;
    Column inner;
    if (digit.slot == nullptr) digit.sum.front().evaluate(lanes, inner);
    const Column& source = digit.slot != nullptr ? digit.slot->values : inner;
    if (digit.lower == 1 && digit.extent == Term::kUnbounded) {
      const int64_t scale = digit.scale;
      for (size_t lane = 0; lane < lanes; ++lane) out[lane] += scale * source[lane];
    } else {
      // Dividing is slow, and all but the innermost iterator come in runs.
      int64_t value = 0;
      for (size_t lane = 0; lane < lanes; ++lane) {
        if (lane == 0 || source[lane] != source[lane - 1]) value = digit.of(source[lane]);
        out[lane] += value;
      }
    }
  }
}

}  // namespace tilewright::oracle
