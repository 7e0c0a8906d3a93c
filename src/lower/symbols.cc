#include "lower/symbols.h"

#include "analysis/strides.h"
#include "ir/kernel_index.h"

namespace tilewright::lowering {

kir::Variable Symbols::variable(const Var& var) {
  kir::Variable& variable = variables_[var.id()];
  // A loop's variable ends one step beyond its range.
  const Interval range{var.range().min, checked_add(var.range().max, 1)};
  if (!variable) variable = kir::make_variable(var.name(), kir::integer_type(range));
  return variable;
}

kir::Expr Symbols::expanded_value(const Index& index) {
  return kir::from_index(index, [this](const Var& var) {
    return var.range().count() == 1 ? kir::Expr(var.range().min) : kir::Expr(variable(var));
  });
}

kir::Expr Symbols::value(const Index& index) { return expanded_value(expansions_(index)); }

kir::Expr Symbols::condition(const Guard& guard) {
  kir::Expr all = kir::boolean(true);
  const Guard expanded = guard.substituted(expansions_);
  for (const Index& condition : expanded.conditions()) {
    const auto [left, right] = as_inequality(condition);
    const bool is_zero_test = right == 1 && left.range().min == 0;
    all = kir::both(all, is_zero_test ? kir::equal(expanded_value(left), 0)
                                      : kir::less(expanded_value(left), expanded_value(right)));
  }
  return all;
}

void Symbols::allocate(BufferId id, const Buffer& buffer, int64_t elements) {
  memories_[id] = std::make_shared<const kir::MemoryInfo>(
      kir::MemoryInfo{buffer.name, buffer.type, buffer.scope, elements});
}

std::vector<kir::Expr> stride_values(const Buffer& buffer, Symbols& symbols) {
  std::vector<kir::Expr> values;
  for (const Stride& stride : strides_of(buffer)) {
    kir::Expr& value = values.emplace_back(stride.factor);
    for (const Index& size : stride.sizes) {
      value = value * kir::resize(DType::kI64, symbols.value(size));
    }
  }
  return values;
}

}  // namespace tilewright::lowering
