// pair_halves takes each vector of two 16-bit floats that are decoded from bit fields 16 bits
// apart, and computes both in one word. An integer code becomes a float by being set into the
// mantissa of a power of two, and all else is arithmetic on pairs. It leaves any other loop, and
// any value of which it cannot show that the bits stay the same. It refuses nothing.
//
//   for k < 2  vectorized                             pair = W >> 4 * r & 0x000F000F | 0x43004300
//     A[2 * r + k] = bf16(                      =>    pair = (pair + -136) * S       on both halves
//         (bits(W, 16 * k + 4 * r, 4) - 8) * S)       A[2 * r], A[2 * r + 1] = its halves

#include <algorithm>

#include "ir/value_range.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

constexpr int64_t kHalfBits = 16;

kir::Expr in_both_halves(std::uint64_t bits) {
  return kir::Expr(Scalar{i32, bits | (bits << kHalfBits)});
}

Expr whole(double value) { return Expr::constant(Scalar::of(i32, value)); }

const Apply* as_operation(const Expr& value, Op op) {
  const auto* apply = value.as<Apply>();
  return apply != nullptr && apply->op == op ? apply : nullptr;
}

/// Each function returns a null expression for a value that it cannot pair.
class HalfPairer {
 public:
  HalfPairer(Context& context, Var lane, DType type)
      : context_(context), lane_(std::move(lane)), type_(type), mantissa_(type == f16 ? 10 : 7) {}

  /// Of an f32 that is rounded to the type. One operation on two of its values rounds as it does by
  /// way of f32, which has over twice the digits.
  kir::Expr rounded(const Expr& value) {
    if (kir::Expr pair = exact(value)) return pair;
    const auto* apply = value.as<Apply>();
    if (value.type() != f32 || apply == nullptr ||
        (apply->op != Op::kMul && apply->op != Op::kAdd)) {
      return {};
    }
    const kir::Expr a = exact(apply->operands[0]);
    const kir::Expr b = exact(apply->operands[1]);
    return a && b ? combined(apply->op, a, b) : kir::Expr();
  }

 private:
  /// Whole numbers: each half of the word, plus an offset that both share.
  struct Shifted {
    kir::Expr word;
    Expr offset;
  };

  kir::Expr scalar(const Expr& value) {
    return context_.symbols.value(value, [this](const Access& at) { return context_.address(at); });
  }
  kir::Expr constant(double value) const { return in_both_halves(Scalar::of(type_, value).bits); }

  kir::Expr combined(Op op, const kir::Expr& a, const kir::Expr& b) const {
    using enum kir::BitOp;
    const kir::BitOp add = type_ == f16 ? kAddF16Pair : kAddBf16Pair;
    const kir::BitOp multiply = type_ == f16 ? kMulF16Pair : kMulBf16Pair;
    return kir::bitwise(op == Op::kAdd ? add : multiply, a, b);
  }

  bool is_exact(const Expr& value) const {
    const std::optional<Interval> range = whole_range(value);
    if (value.type() == type_ || (range && holds_exactly(type_, *range))) return true;
    if (const auto* known = value.as<Scalar>()) {
      return Scalar::of(type_, known->as_double()).as_double() == known->as_double();
    }
    if (as_operation(value, Op::kFromE8M0) != nullptr) return type_ == bf16;
    const Apply* cast = as_operation(value, Op::kCast);
    return cast != nullptr && value.type() == f32 && is_exact(cast->operands[0]);
  }

  /// Of a value that the type holds.
  kir::Expr exact(const Expr& value) {
    const Apply* cast = as_operation(value, Op::kCast);
    if (cast != nullptr && value.type() == f32 && cast->operands[0].type() == type_) {
      return exact(cast->operands[0]);
    }
    if (!mentions(value, lane_)) return is_exact(value) ? shared_by_both(value) : kir::Expr();
    if (cast != nullptr && value.type() == type_) return rounded(cast->operands[0]);
    if (const Apply* decoded = as_operation(value, Op::kFromE2M1))
      return e2m1(decoded->operands[0]);
    const std::optional<Shifted> codes = shifted(value);
    if (!codes || !is_exact(value) || !is_exact(codes->offset)) return {};
    return combined(Op::kAdd, codes->word, shared_by_both(codes->offset));
  }

  kir::Expr shared_by_both(const Expr& value) {
    if (const std::optional<Interval> range = whole_range(value); range && range->count() == 1) {
      return constant(static_cast<double>(range->min));
    }
    const Expr narrow = value.type() == type_ ? value : Expr::cast(type_, Expr::cast(f32, value));
    const kir::Expr bits = kir::reinterpret(i32, scalar(narrow));
    return bits | (bits << kHalfBits);
  }

  /// For a bit field whose second lane lies 16 bits above its first: the word that has them at the
  /// bottom of its halves, and the field's mask.
  std::optional<std::pair<kir::Expr, std::uint64_t>> fields(const Expr& value) {
    const Apply* masked = as_operation(value, Op::kBitAnd);
    const Apply* shift =
        masked != nullptr ? as_operation(masked->operands[0], Op::kShiftRight) : nullptr;
    if (shift == nullptr || mentions(shift->operands[0], lane_)) return std::nullopt;
    const auto* mask = masked->operands[1].as<Scalar>();
    const auto* first = shift->operands[1].as<Index>();
    if (mask == nullptr || first == nullptr) return std::nullopt;
    const Index lower = *first - (lane_ * kHalfBits);
    if (lower.mentions(lane_)) return std::nullopt;
    return std::pair(scalar(shift->operands[0]) >> context_.symbols.value(lower), mask->bits);
  }

  std::optional<Shifted> shifted(const Expr& value) {
    if (const auto field = fields(value); field && field->second >> (mantissa_ + 1) == 0) {
      const std::uint64_t top = std::uint64_t{1} << mantissa_;
      const auto power = static_cast<double>(top);
      const auto set = [&](std::uint64_t mask) {
        return (field->first & in_both_halves(mask)) | constant(power);
      };
      if (field->second < top) return Shifted{set(field->second), whole(-power)};
      if (type_ == f16) return std::nullopt;
      // One more bit is the lowest of bf16's exponent, where it doubles the power.
      const kir::Expr rest = combined(Op::kAdd, set(top), constant(-2 * power));
      return Shifted{combined(Op::kAdd, set(field->second - top), rest), whole(0)};
    }
    const auto* apply = value.as<Apply>();
    if (apply == nullptr || !is_exact(value)) return std::nullopt;
    const Expr& first = apply->operands[0];
    const Expr& last = apply->operands.back();
    if (apply->op == Op::kCast) {
      const std::optional<Interval> range = whole_range(first);
      return range && holds_exactly(value.type(), *range) ? shifted(first) : std::nullopt;
    }
    if ((apply->op != Op::kAdd && apply->op != Op::kSub) || mentions(last, lane_) ||
        !is_exact(last) || !whole_range(last)) {
      return std::nullopt;
    }
    std::optional<Shifted> codes = shifted(first);
    if (codes) codes->offset = Expr::apply(apply->op, {codes->offset, Expr::cast(i32, last)});
    return codes;
  }

  /// The code's exponent becomes the lowest bits of the type's, and a product makes up the bias.
  kir::Expr e2m1(const Expr& code) {
    const auto field = fields(code);
    if (!field || field->second != 0xF) return {};
    const kir::Expr size = (field->first & in_both_halves(0x7)) << (mantissa_ - 1);
    const kir::Expr sign = (field->first & in_both_halves(0x8)) << 12;
    return combined(Op::kMul, size | sign, constant(type_ == f16 ? 0x1p14 : 0x1p126));
  }

  Context& context_;
  Var lane_;
  DType type_;
  int mantissa_;
};

bool has_bit_field(const Expr& value) {
  const auto* apply = value.as<Apply>();
  return apply != nullptr &&
         (apply->op == Op::kShiftRight || std::ranges::any_of(apply->operands, has_bit_field));
}

Nodes paired(Context& context, Node node) {
  const For& loop = *node.as<For>();
  const auto* assign = node.body.size() == 1 ? node.body[0].as<Assign>() : nullptr;
  if (loop.extent != 2 || assign == nullptr || !assign->guard.empty() ||
      !has_bit_field(assign->value) ||
      context.buffer(assign->target.buffer).scope != Scope::kRegister) {
    return {std::move(node)};
  }
  const DType type = assign->value.type();
  const bool has_pairs = type == f16 || (type == bf16 && context.target.arch >= 80);
  const kir::Expr word =
      has_pairs ? HalfPairer(context, loop.var, type).rounded(assign->value) : kir::Expr();
  if (!word) return {std::move(node)};

  const kir::Variable pair = kir::make_variable("pair");
  Nodes nodes{final_node(kir::Let{pair, word})};
  for (const int64_t lane : {0, 1}) {
    const Access target{assign->target.buffer,
                        Substitution(loop.var, lane)(assign->target.indices)};
    const kir::Expr half = (kir::Expr(pair) >> (kHalfBits * lane)) & 0xFFFF;
    nodes.push_back(final_node(kir::Store{context.address(target), kir::reinterpret(type, half)}));
  }
  return nodes;
}

}  // namespace

void pair_halves(Context& context) {
  for (Role& role : context.roles) {
    replace_nodes(role.body, has_mode<Vectorized>,
                  [&](Node node) { return paired(context, std::move(node)); });
  }
}

}  // namespace tilewright::lowering
