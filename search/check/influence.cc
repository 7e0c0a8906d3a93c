#include "search/check/influence.h"

namespace tilewright {
namespace {

/// A part of a value that is smaller than this could be off by 5% without changing a bf16.
constexpr double kTellingShare = 0x1p-3;
/// Two sides of a comparison are near if 5% of one would turn it.
constexpr double kNearShare = 0x1p-5;

bool is_comparison(Op op) { return op >= Op::kLess && op <= Op::kNotEqual; }

/// Whether a function is nearly straight at small arguments, and shows what it is only beyond.
bool curves(Op op) {
  const bool is_scale_free =
      op == Op::kPow || op == Op::kLog || op == Op::kSqrt || op == Op::kRsqrt;
  return is_approximated(op) && !is_scale_free;
}

Marks marks_in_sum(const MarkedValue& part, const Enclosure& sum) {
  const bool tells =
      part.value.is_zero() || part.value.magnitude() >= kTellingShare * sum.magnitude();
  return tells ? part.marks : 0;
}

Marks marks_of_comparison(const OperationMarks& own, const MarkedValue& a, const MarkedValue& b,
                          const Enclosure& result) {
  const Marks both = a.marks | b.marks;
  const double gap = std::abs(a.value.low - b.value.low);
  const bool are_adjacent_integers = gap == 1 && a.value.low == std::floor(a.value.low);
  const bool is_near = a.value.is_zero() || b.value.is_zero() || are_adjacent_integers ||
                       gap <= kNearShare * a.value.magnitude();
  if (!is_near || !result.is_point()) return both & kFollowsInput;
  if (gap == 0 && own.tie != 0) return both | own.tie;
  return both | (result.is_zero() ? own.second : own.first);
}

Marks marks_of_function(Op op, const OperationMarks& own, const MarkedValue& x) {
  constexpr double kStraightBelow = 0.25;
  constexpr double kStraightAbove = 3;
  const double size = x.value.magnitude();
  const bool levels_off = op == Op::kTanh || op == Op::kErf || op == Op::kSigmoid ||
                          (op == Op::kExpm1 && x.value.high < 0);
  if (size > kStraightAbove) return levels_off ? 0 : x.marks;
  if (size >= kStraightBelow) return x.marks | own.first;
  const bool is_near_constant =
      op == Op::kExp || op == Op::kExp2 || op == Op::kCos || op == Op::kSigmoid;
  return is_near_constant ? x.marks & kFollowsInput : x.marks;
}

Marks marks_of_rounding(const OperationMarks& own, const MarkedValue& x, const Enclosure& result) {
  const double before = x.value.magnitude();
  const double after = result.magnitude();
  const bool has_saturated = before > (after * (1 + kTellingShare)) + 1;
  if (has_saturated) return own.first;
  if (after == 0 && before != 0) return 0;
  // Rounded to a small integer, a value hides a change of 5%.
  const bool is_coarse = after != before && after < 16 && after == std::floor(after);
  return is_coarse ? x.marks & kFollowsInput : x.marks;
}

}  // namespace

Marks MarkSource::next(InputSet inputs) {
  const int bit = 1 + (count_++ % 63);
  const Marks mark = Marks{1} << bit;
  inputs_.at(bit) |= inputs;
  all_ |= mark;
  return mark;
}

OperationMarks OperationMarks::of(Op op, DType from, DType to, InputSet inputs,
                                  MarkSource& source) {
  if (is_comparison(op)) {
    return {source.next(inputs), source.next(inputs), op < Op::kEqual ? source.next(inputs) : 0};
  }
  const bool saturates =
      op == Op::kCast && byte_size(to) == 1 && to != DType::kBool && byte_size(from) > 1;
  return {saturates || curves(op) ? source.next(inputs) : 0};
}

Marks marks_after(Op op, const OperationMarks& own, const MarkedValue& a, const MarkedValue& b,
                  const Enclosure& result) {
  switch (op) {
    case Op::kAdd:
    case Op::kSub:
      return marks_in_sum(a, result) | marks_in_sum(b, result);
    case Op::kMul:
    case Op::kDiv:
    case Op::kAnd:
      return marks_of_product(a, b, result.is_zero());
    case Op::kMin:
      return a.value.low < b.value.low ? a.marks : b.marks;
    case Op::kMax:
    case Op::kOr:
      return a.value.high > b.value.high ? a.marks : b.marks;
    case Op::kRound:
    case Op::kFloor:
    case Op::kCast:
      return marks_of_rounding(own, a, result);
    default:
      if (is_comparison(op)) return marks_of_comparison(own, a, b, result);
      return curves(op) ? marks_of_function(op, own, a) : a.marks | b.marks;
  }
}

Marks SumMarks::of(const Enclosure& total) const {
  return of_zeros_ | marks_in_sum(large_, total) | (large_.marks & kFollowsInput);
}

}  // namespace tilewright
