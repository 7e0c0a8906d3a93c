#include "runtime/size_formulas.h"

#include <algorithm>

namespace tilewright {

SizeFormulas::SizeFormulas(std::span<const kir::Size> sizes) {
  for (const kir::Size& size : sizes) sizes_.push_back(size.variable);
}

SizeFormulas::Slot SizeFormulas::add(const kir::Expr& expr) {
  if (const std::optional<int64_t> constant = expr.as_int())
    return slot_of({.constant = *constant});
  if (const auto* variable = expr.as<kir::Variable>()) {
    const auto size = std::ranges::find(sizes_, *variable);
    ensure(size != sizes_.end(), "a plan's expressions mention only its sizes");
    return static_cast<Slot>(size - sizes_.begin());
  }
  const auto* arithmetic = expr.as<kir::Arithmetic>();
  ensure(arithmetic != nullptr, "a plan's expressions are arithmetic");
  const Slot first = add(arithmetic->operands[0]);
  if (arithmetic->op == kir::IntOp::kResize) return first;
  return slot_of({arithmetic->op, first, add(arithmetic->operands[1])});
}

SizeFormulas::Slot SizeFormulas::slot_of(const Step& step) {
  const auto position = static_cast<size_t>(std::ranges::find(steps_, step) - steps_.begin());
  if (position == steps_.size()) steps_.push_back(step);
  return static_cast<Slot>(sizes_.size() + position);
}

SizeFormulas::Values::Values(const SizeFormulas& formulas, std::span<const int64_t> sizes,
                             std::pmr::memory_resource* memory)
    : formulas_(&formulas), known_(memory) {
  ensure(sizes.size() == formulas.sizes_.size(), "each size has a value");
  known_.reserve(sizes.size() + formulas.steps_.size());
  known_.assign(sizes.begin(), sizes.end());
}

int64_t SizeFormulas::Values::operator[](Slot slot) {
  const auto value = [&](Slot known) { return known_[static_cast<size_t>(known)]; };
  while (known_.size() <= static_cast<size_t>(slot)) {
    const Step& step = formulas_->steps_[known_.size() - formulas_->sizes_.size()];
    known_.push_back(step.op ? kir::apply(*step.op, value(step.first), value(step.second))
                             : step.constant);
  }
  return value(slot);
}

}  // namespace tilewright
