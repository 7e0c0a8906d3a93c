#include "frontend/codes.h"

#include <utility>

#include "ir/value_range.h"

namespace tilewright {
namespace {

Expr whole(int64_t value) { return Expr::constant(Scalar::of_int(i32, value)); }

}  // namespace

DType holder_of(Coding coding) { return coding == Coding::kI4 ? i8 : u8; }

Expr held_as(Coding coding, const Expr& value) {
  const DType holder = holder_of(coding);
  if (codes_floats(coding)) {
    const Op encode = coding == Coding::kE2M1 ? Op::kToE2M1 : Op::kToE8M0;
    return Expr::cast(holder, Expr::apply(encode, {Expr::cast(f32, value)}));
  }
  const int64_t least = coding == Coding::kI4 ? -8 : 0;
  Expr number = Expr::cast(i32, value);
  const Interval range = whole_range(number).value();
  if (range.min < least) number = Expr::apply(Op::kMax, {number, whole(least)});
  if (range.max > least + 15) number = Expr::apply(Op::kMin, {number, whole(least + 15)});
  return Expr::cast(holder, number);
}

Expr value_held(Coding coding, const Expr& held) {
  if (!codes_floats(coding)) return held;
  return Expr::apply(coding == Coding::kE2M1 ? Op::kFromE2M1 : Op::kFromE8M0,
                     {Expr::cast(i32, held)});
}

Expr unpacked(const Program& program, Access element) {
  const Coding coding = program.buffer(element.buffer).coding.value();
  const Index last = std::exchange(element.indices.back(), element.indices.back() / 2);
  Expr code = bit_field(program.load(std::move(element)), last % 2 * 4, 4);
  if (coding == Coding::kI4) {
    code =
        Expr::apply(Op::kSub, {bit_field(Expr::apply(Op::kAdd, {code, whole(8)}), 0, 4), whole(8)});
  }
  return Expr::cast(holder_of(coding), code);
}

Expr packed(const Expr& low, const Expr& high) {
  const Expr above = Expr::apply(Op::kMul, {bit_field(high, 0, 4), whole(16)});
  return Expr::cast(u8, Expr::apply(Op::kAdd, {bit_field(low, 0, 4), above}));
}

}  // namespace tilewright
