#include "schedule/halo.h"

#include <algorithm>

namespace tilewright {

Halo::Halo(BufferId source, std::vector<Index> shape)
    : source_(source), source_shape_(shape), shape_(std::move(shape)), before_(shape_.size()) {}

Expr Halo::absorb(const Expr& value) {
  if (const auto* where = value.as<Where>()) {
    if (const std::optional<Expr> absorbed = absorb(*where)) return *absorbed;
    const Expr inside = absorb(where->inside);
    return Expr::where(where->guard, inside, absorb(where->outside));
  }
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value;
  std::vector<Expr> operands = apply->operands;
  for (Expr& operand : operands) operand = absorb(operand);
  return apply->op == Op::kCast ? Expr::cast(value.type(), operands[0])
                                : Expr::apply(apply->op, std::move(operands));
}

std::optional<Expr> Halo::absorb(const Where& padded) {
  const auto* load = padded.inside.as<Access>();
  if (load == nullptr || load->buffer != source_ || padded.outside.as<Scalar>() == nullptr ||
      (fill_ && *fill_ != padded.outside)) {
    return std::nullopt;
  }
  const Guard within = within_source(load->indices);
  if (within.empty() || !padded.guard.implies(within)) return std::nullopt;
  const auto is_bounded = [&](const Var& var) {
    return within.mentions([&](const Var& other) { return other == var; });
  };
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    // The guard that is about to go may be what keeps such an index in bounds.
    if (!shape_[axis].as_constant() && load->indices[axis].mentions(is_bounded))
      return std::nullopt;
  }

  fill_ = padded.outside;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    const std::optional<int64_t> extent = shape_[axis].as_constant();
    if (!extent) continue;
    const Interval reach = load->indices[axis].range();
    const int64_t end = std::max(*extent - before_[axis], reach.max + 1);
    before_[axis] = std::max(before_[axis], -reach.min);
    shape_[axis] = before_[axis] + end;
  }
  Guard rest;
  for (const Index& condition : padded.guard.conditions()) {
    if (!within.implies(Guard().require(condition))) rest.require(condition);
  }
  return Expr::where(rest, padded.inside, padded.outside);
}

Guard Halo::within_source(const std::vector<Index>& element) const {
  Guard within;
  for (size_t axis = 0; axis < element.size(); ++axis) {
    if (source_shape_[axis].as_constant())
      within.require_within(element[axis], source_shape_[axis]);
  }
  return within;
}

std::vector<Index> Halo::in_cache(std::vector<Index> element) const {
  for (size_t axis = 0; axis < element.size(); ++axis) element[axis] += before_[axis];
  return element;
}

Expr Halo::value_at(const Program& program, std::vector<Index> place) const {
  for (size_t axis = 0; axis < place.size(); ++axis) place[axis] += -before_[axis];
  const Expr load = program.load({source_, place});
  return fill_ ? Expr::where(within_source(place), load, *fill_) : load;
}

}  // namespace tilewright
