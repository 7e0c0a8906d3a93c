#include "operators/accumulators.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tilewright::operators {
namespace {

using AtomicKind = kir::Atomic::Kind;

// The bits of an f32, as an i32.
constexpr int64_t kSignBit = std::numeric_limits<std::int32_t>::min();
constexpr int64_t kMagnitudeBits = std::numeric_limits<std::int32_t>::max();
constexpr int64_t kInfinityBits = 0x7F80'0000;
constexpr int64_t kLeastNormalBits = 0x0080'0000;

Expr in_f32(Op op, const Expr& a, const Expr& b) { return kir::compute(op, f32, {a, b}); }
Expr f32_constant(double value) { return kir::constant(f32, value); }

AtomicKind atomic_for(Op op) {
  if (op == Op::kAdd) return AtomicKind::kAdd;
  return op == Op::kMin ? AtomicKind::kMin : AtomicKind::kMax;
}

/// Turns the bits of floats into integers that compare alike, and back.
Expr flip_negative(const Expr& bits) { return bits ^ ((bits >> 31) & kMagnitudeBits); }

/// A NaN takes the integer that beats all others, which is a NaN's too.
Accumulator by_ordered_bits(const Reduction& reduction) {
  const Op op = reduction.op().value();
  const int64_t loses = op == Op::kMax ? kSignBit : kMagnitudeBits;
  return {.fields = {{"extremes", i32, loses}},
          .rounds = {[=](KernelBuilder& b, std::span<const Memory> fields, const Arrival& update) {
            const Expr bits = b.let("bits", reinterpret(i32, reduction.widen(update.value)));
            b.atomic(
                atomic_for(op), fields[0], update.slot,
                select(less(kInfinityBits, bits & kMagnitudeBits), ~loses, flip_negative(bits)));
          }},
          .result = [=](KernelBuilder&, const Expr& data, std::span<const Expr> held) {
            return select(equal(held[0], loses), data,
                          reduction.finish(data, reinterpret(f32, flip_negative(held[0]))));
          }};
}

/// The fields are the largest magnitude, and the sums of the high and of the low parts. Where the
/// largest is infinite, the two count the positive and the negative infinities instead.
class FixedPoint {
 public:
  FixedPoint(const Reduction& reduction, int64_t terms)
      : reduction_(reduction),
        bits_(std::min<int>(kMostBits,
                            30 - std::bit_width<std::uint64_t>(std::max<int64_t>(terms, 1) - 1))) {}

  void find_largest(KernelBuilder& b, std::span<const Memory> fields, const Arrival& update) const {
    const Expr bits = b.let("bits", reinterpret(i32, reduction_.widen(update.value)));
    // Adding -0 changes nothing, not even another -0.
    b.atomic(AtomicKind::kMax, fields[0], update.slot,
             select(equal(bits, kSignBit), -1, bits & kMagnitudeBits));
  }

  void add_parts(KernelBuilder& b, std::span<const Memory> fields, const Arrival& update) const {
    const Expr term = b.let("term", reduction_.widen(update.value));
    const Expr largest = b.let("largest", at(fields[0], update.slot));
    // Less than 4 in magnitude. One factor could not scale every float to its units.
    const Expr relative =
        in_f32(Op::kMul, term, reinterpret(f32, kInfinityBits - power_of(largest)));
    const Expr scaled = b.let("scaled", in_f32(Op::kMul, relative, two_to(bits_ - 2)));
    const Expr high = b.let("high", in_f32(Op::kAdd, scaled, f32_constant(kRounder)));
    const Expr rest = in_f32(Op::kSub, scaled, in_f32(Op::kSub, high, f32_constant(kRounder)));
    const Expr low = b.let(
        "low", in_f32(Op::kAdd, in_f32(Op::kMul, rest, two_to(bits_ + 1)), f32_constant(kRounder)));
    const Expr bits = b.let("bits", reinterpret(i32, term));
    const Expr is_finite = b.let("is_finite", less(bits & kMagnitudeBits, kInfinityBits));
    b.atomic(AtomicKind::kAdd, fields[1], update.slot,
             select(is_finite, rounded(high), (bits >> 31) + 1));
    b.atomic(AtomicKind::kAdd, fields[2], update.slot, select(is_finite, rounded(low), bits >> 31));
  }

  Expr result(KernelBuilder& b, const Expr& data, std::span<const Expr> held) const {
    const Expr& largest = held[0];
    const Expr units = cast(f32, (resize(i64, held[1]) * (int64_t{1} << (bits_ + 1))) + held[2]);
    const Expr finite =
        b.let("finite", in_f32(Op::kMul, in_f32(Op::kMul, units, two_to(-2 * bits_)),
                               reinterpret(f32, power_of(largest))));
    // Infinities of both signs make a NaN, and a NaN stays one with any sign.
    const Expr negative = select(equal(held[1], 0), kSignBit | kInfinityBits, kMagnitudeBits);
    const Expr infinite = b.let("infinite", largest | select(equal(held[2], 0), 0, negative));
    const Expr total = select(less(largest, kInfinityBits), finite, reinterpret(f32, infinite));
    return select(less(largest, 0), data, reduction_.finish(data, total));
  }

 private:
  /// Adding this leaves a number of up to kMostBits bits, rounded, in the low bits of the sum.
  static constexpr double kRounder = 0x1.8p23;
  static constexpr int kMostBits = 21;

  static Expr two_to(int power) { return f32_constant(std::ldexp(1.0, power)); }
  static Expr rounded(const Expr& with_rounder) {
    return reinterpret(i32, with_rounder) - std::bit_cast<std::int32_t>(float{kRounder});
  }
  /// The bits of the power of two at or below a magnitude, and at least those of a normal number.
  static Expr power_of(const Expr& magnitude) {
    return kir::compute(Op::kMax, i32, {magnitude & kInfinityBits, kLeastNormalBits});
  }

  Reduction reduction_;
  /// No part exceeds two to this power, so that no sum of them overflows.
  int bits_;
};

Accumulator::Round keep_latest_order() {
  return [](KernelBuilder& b, std::span<const Memory> fields, const Arrival& update) {
    b.atomic(AtomicKind::kMax, fields[0], update.slot, update.order);
  };
}

}  // namespace

int64_t Accumulator::slot_bytes() const {
  int64_t bytes = 0;
  for (const Field& field : fields) bytes += byte_size(field.type);
  return bytes;
}

Accumulator by_last_position(const Memory& updates, DType order) {
  return {.fields = {{"winners", order, kir::constant(order, -1)}},
          .rounds = {keep_latest_order()},
          .result = [=](KernelBuilder&, const Expr& data, std::span<const Expr> held) {
            return select(less(held[0], 0), data, at(updates, held[0]));
          }};
}

Accumulator by_last_value(DType element, DType order) {
  const auto store_winner = [](KernelBuilder& b, std::span<const Memory> fields,
                               const Arrival& update) {
    b.when(equal(at(fields[0], update.slot), update.order),
           [&] { b.store(fields[1], update.slot, update.value); });
  };
  return {.fields = {{"winners", order, kir::constant(order, -1)}, {"winning_values", element}},
          .rounds = {keep_latest_order(), store_winner},
          .result = [](KernelBuilder&, const Expr& data, std::span<const Expr> held) {
            return select(less(held[0], 0), data, held[1]);
          }};
}

bool has_exact_atomics(const Reduction& reduction) {
  return reduction.op() == Op::kMin || reduction.op() == Op::kMax ||
         (reduction.op() == Op::kAdd && reduction.held() != f32);
}

Accumulator by_native_atomics(const Reduction& reduction, DType element) {
  return {.fields = {{"totals", reduction.held(), reduction.identity()}},
          .rounds = {[=](KernelBuilder& b, std::span<const Memory> fields, const Arrival& update) {
            b.atomic(atomic_for(reduction.op().value()), fields[0], update.slot,
                     reduction.widen(update.value));
          }},
          .result =
              [=](KernelBuilder&, const Expr& data, std::span<const Expr> held) {
                return reduction.finish_if_changed(data, held[0]);
              },
          .can_be_out = reduction.held() == element};
}

Accumulator by_exact_atomics(const Reduction& reduction, DType element) {
  return reduction.held() == f32 ? by_ordered_bits(reduction)
                                 : by_native_atomics(reduction, element);
}

Accumulator by_fixed_point(const Reduction& reduction, int64_t terms) {
  ensure(terms <= kMostFixedPointTerms, "a fixed-point sum keeps more bits than an f32");
  const FixedPoint sums(reduction, terms);
  return {.fields = {{"magnitudes", i32, -1}, {"high_sums", i32, 0}, {"low_sums", i32, 0}},
          .rounds = {std::bind_front(&FixedPoint::find_largest, sums),
                     std::bind_front(&FixedPoint::add_parts, sums)},
          .result = std::bind_front(&FixedPoint::result, sums)};
}

}  // namespace tilewright::operators
