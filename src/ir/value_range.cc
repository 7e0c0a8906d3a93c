#include "ir/value_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/map_to_vector.h"

namespace tilewright {
namespace {

Interval hull_of(Interval a, Interval b) {
  return {std::min(a.min, b.min), std::max(a.max, b.max)};
}

/// Before it is rounded or wraps. The operands lie within i32.
std::optional<Interval> exact_range(Op op, Interval a, Interval b) {
  switch (op) {
    case Op::kAdd:
      return Interval{a.min + b.min, a.max + b.max};
    case Op::kSub:
      return Interval{a.min - b.max, a.max - b.min};
    case Op::kMul: {
      const auto [least, most] =
          std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
      return Interval{least, most};
    }
    case Op::kMin:
      return Interval{std::min(a.min, b.min), std::min(a.max, b.max)};
    case Op::kMax:
      return Interval{std::max(a.min, b.min), std::max(a.max, b.max)};
    case Op::kNeg:
      return Interval{-a.max, -a.min};
    case Op::kMod:
      return b.min > 0 ? std::optional(Interval{0, b.max - 1}) : std::nullopt;
    case Op::kBitAnd:
      return b.min >= 0 ? std::optional(Interval{0, b.max}) : std::nullopt;
    case Op::kCast:
      return a;
    default:
      return std::nullopt;
  }
}

std::optional<Interval> range_of_parts(const Expr& value) {
  if (const auto* constant = value.as<Scalar>()) {
    const double number = constant->as_double();
    if (!(std::abs(number) < 0x1p31) || number != std::floor(number)) return std::nullopt;
    return Interval{static_cast<int64_t>(number), static_cast<int64_t>(number)};
  }
  if (const auto* index = value.as<Index>()) return index->range();
  const auto* where = value.as<Where>();
  const auto* apply = value.as<Apply>();
  if (where == nullptr && apply == nullptr) return std::nullopt;
  if (apply != nullptr && apply->op == Op::kToE2M1) return Interval{0, 15};
  if (apply != nullptr && apply->op == Op::kToE8M0) return range_of(u8);
  const bool chooses = where != nullptr || apply->op == Op::kSelect;
  const auto a = whole_range(where != nullptr ? where->inside : apply->operands[chooses ? 1 : 0]);
  const bool is_unary = apply != nullptr && apply->operands.size() == 1;
  const auto b =
      is_unary ? a : whole_range(where != nullptr ? where->outside : apply->operands.back());
  if (!a || !b || !holds_exactly(i32, hull_of(*a, *b))) return std::nullopt;
  return chooses ? hull_of(*a, *b) : exact_range(apply->op, *a, *b);
}

}  // namespace

Interval range_of(DType type) {
  ensure(!is_float(type), "only an integer type has a range");
  if (type == DType::kBool) return {0, 1};
  if (type == u8) return {0, 255};
  const int64_t half = int64_t{1} << (type == i64 ? 53 : (8 * byte_size(type)) - 1);
  return {-half, half - 1};
}

bool holds_exactly(DType type, Interval range) {
  if (!is_float(type)) return hull_of(range_of(type), range) == range_of(type);
  const int digits = type == f32 ? 24 : type == f16 ? 11 : type == bf16 ? 8 : type == e4m3 ? 4 : 3;
  return std::max(-range.min, range.max) <= int64_t{1} << digits;
}

Expr without_idle_steps(const Expr& value) {
  if (const auto* where = value.as<Where>()) {
    return Expr::where(where->guard, without_idle_steps(where->inside),
                       without_idle_steps(where->outside));
  }
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value;
  std::vector<Expr> operands = map_to_vector(apply->operands, without_idle_steps);
  const auto* inner = operands[0].as<Apply>();
  if (apply->op == Op::kCast && inner != nullptr && inner->op == Op::kCast &&
      !is_float(operands[0].type()) && !is_float(inner->operands[0].type()) &&
      holds_exactly(operands[0].type(), whole_range(inner->operands[0]).value())) {
    return Expr::cast(value.type(), inner->operands[0]);
  }
  if (const auto* mask = operands.back().as<Scalar>();
      apply->op == Op::kBitAnd && mask != nullptr && std::has_single_bit(mask->bits + 1)) {
    const Interval range = whole_range(operands[0]).value();
    if (range.min >= 0 && range.max <= mask->as_int()) return operands[0];
  }
  return with_operands(value, std::move(operands));
}

std::optional<Interval> whole_range(const Expr& value) {
  const std::optional<Interval> range = range_of_parts(value);
  if (range && holds_exactly(value.type(), *range)) return range;
  if (is_float(value.type())) return std::nullopt;
  return range_of(value.type());
}

}  // namespace tilewright
