#include "lower/symbols.h"

#include <algorithm>

#include "analysis/allocation.h"
#include "ir/kernel_index.h"
#include "ir/value_range.h"
#include "support/map_to_vector.h"
#include "support/overloaded.h"

namespace tilewright::lowering {

kir::Memory make_array(std::string name, DType type, Scope scope, int64_t elements) {
  return std::make_shared<const kir::MemoryInfo>(
      kir::MemoryInfo{std::move(name), type, scope, elements});
}

kir::Variable Symbols::variable(const Var& var) {
  kir::Variable& variable = variables_[var.id()];
  // A loop's variable ends one step beyond its range.
  const Interval range{var.range().min, checked_add(var.range().max, 1)};
  if (!variable) variable = kir::make_variable(var.name(), kir::integer_type(range));
  return variable;
}

kir::Stmt Symbols::derive(const Var& size, const kir::Expr& value) {
  const kir::Variable named = variable(size);
  const kir::Expr fitted = kir::resize(named->type, value);
  derived_[named] = on_host(fitted);
  return {kir::Let{named, fitted}};
}

kir::Expr Symbols::on_host(const kir::Expr& value) const {
  if (const auto* named = value.as<kir::Variable>()) {
    const auto found = derived_.find(*named);
    return found == derived_.end() ? value : found->second;
  }
  if (derived_.empty() || value.as<kir::Arithmetic>() == nullptr) return value;
  kir::Arithmetic expanded = *value.as<kir::Arithmetic>();
  for (kir::Expr& operand : expanded.operands) operand = on_host(operand);
  return kir::Expr(kir::ExprNode{value.type(), std::move(expanded)});
}

kir::Expr Symbols::expanded_value(const Index& index) {
  const auto value_of = [this](const Var& var) {
    return var.range().count() == 1 ? kir::Expr(var.range().min) : kir::Expr(variable(var));
  };
  return kir::from_index(index, value_of, std::bind_front(&Symbols::looked_up, this));
}

void Symbols::hold(const Index& lookup, kir::Expr value) {
  held_.emplace_back(expansions_(lookup), std::move(value));
}

kir::Expr Symbols::held_value(const Index& lookup) const {
  const auto found = std::ranges::find(held_, lookup, &std::pair<Index, kir::Expr>::first);
  return found == held_.end() ? kir::Expr() : found->second;
}

kir::Expr Symbols::looked_up(const Lookup& lookup, Interval range) {
  if (kir::Expr value = held_value(look_up(lookup, range))) return value;
  const Buffer& table = integers_.at(table_of(lookup));
  tables_.insert(table_of(lookup));
  const std::vector<Stride> strides = strides_of(table);
  Guard inside;
  Index fixed;
  kir::Expr offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const Index& index = lookup.indices[axis];
    inside.require_within(index, table.shape[axis]);
    if (const std::optional<int64_t> stride = strides[axis].as_constant()) {
      fixed += index * *stride;
    } else {
      offset = offset + value(index) * value(strides[axis]);
    }
  }
  offset = offset + value(fixed);
  kir::Expr element = kir::load({memory(table_of(lookup)), offset});
  if (table.type != i32) element = kir::compute(Op::kCast, i32, {element});
  const Interval held = range_of(table.type == i64 ? i32 : table.type);
  if (held.min < range.min) element = kir::compute(Op::kMax, i32, {element, range.min});
  if (held.max > range.max) element = kir::compute(Op::kMin, i32, {element, range.max});
  return kir::select(condition(inside), element, range.min);
}

std::vector<kir::Memory> Symbols::tables() const {
  return map_to_vector(tables_, [&](BufferId id) { return memory(id); });
}

kir::Expr Symbols::value(const Index& index) { return expanded_value(expansions_(index)); }

kir::Expr Symbols::value(const Expr& expr,
                         const std::function<kir::Address(const Access&)>& address_of) {
  return match(
      expr.node().kind, [](const Scalar& constant) { return kir::Expr(constant); },
      [&](const Index& index) { return kir::resize(DType::kI32, value(index)); },
      [&](const Access& access) { return kir::load(address_of(access)); },
      [&](const Apply& apply) {
        std::vector<kir::Expr> operands;
        operands.reserve(apply.operands.size());
        for (const Expr& operand : apply.operands) operands.push_back(value(operand, address_of));
        return kir::compute(apply.op, expr.type(), std::move(operands));
      },
      [&](const Where& where) {
        const kir::Expr inside = value(where.inside, address_of);
        return kir::select(condition(where.guard), inside, value(where.outside, address_of));
      });
}

kir::Expr Symbols::condition(const Guard& guard) {
  kir::Expr all = kir::boolean(true);
  const Guard expanded = guard.substituted(expansions_);
  for (const Index& condition : expanded.conditions()) {
    // A condition that is uniform in each warp is written without the lane, so that ptxas can see
    // that it does not diverge.
    const Index of_warps = condition / kWarpThreads;
    const bool is_simpler =
        of_warps.terms().size() < condition.terms().size() &&
        std::ranges::all_of(of_warps.terms(), [](const Term& t) { return t.var().has_value(); });
    const auto [left, right] = as_inequality(is_simpler ? of_warps : condition);
    const bool is_zero_test = right == 1 && left.range().min == 0;
    all = kir::both(all, is_zero_test ? kir::equal(expanded_value(left), 0)
                                      : kir::less(expanded_value(left), expanded_value(right)));
  }
  return all;
}

void Symbols::allocate(BufferId id, const Buffer& buffer, int64_t elements) {
  const Scope scope = is_shared_memory(buffer.scope) ? Scope::kShared : buffer.scope;
  memories_[id] = make_array(buffer.name, buffer.type, scope, elements);
  if (scope == Scope::kGlobal && !is_float(buffer.type)) integers_[id] = buffer;
}

kir::Expr Symbols::value(const Stride& stride) {
  kir::Expr product = stride.factor;
  for (const Index& size : stride.sizes) product = product * kir::resize(DType::kI64, value(size));
  return product;
}

}  // namespace tilewright::lowering
