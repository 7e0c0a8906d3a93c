#include "simulate/integers.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace tilewright::simulator {
namespace {

[[noreturn]] void report_overflow(TypedIntOp op, int64_t a, int64_t b, int64_t thread) {
  if (op.op == kir::IntOp::kDiv || op.op == kir::IntOp::kMod) {
    report(Fault::kOverflow, "thread {} divides {} by {}", thread, a, b);
  }
  if (op.op == kir::IntOp::kResize) {
    report(Fault::kOverflow, "thread {} narrows {} to i32", thread, a);
  }
  report(Fault::kOverflow, "thread {} overflows {} in arithmetic on {} and {}", thread,
         to_string(op.result), a, b);
}

/// Calls `use` with a function that sets `x` to `x op y`, and returns whether that has a value in
/// 64 bits. So the choice is made once for all lanes.
template <typename Use>
void with_exact(kir::IntOp op, Use use) {
  const auto total = [&](auto function) {
    use([=](int64_t& x, int64_t y) {
      x = function(x, y);
      return true;
    });
  };
  const auto division = [&](auto function) {
    use([=](int64_t& x, int64_t y) {
      if (x < 0 || y <= 0) return false;
      x = function(x, y);
      return true;
    });
  };
  switch (op) {
    case kir::IntOp::kAdd:
      return use([](int64_t& x, int64_t y) { return !__builtin_add_overflow(x, y, &x); });
    case kir::IntOp::kSub:
      return use([](int64_t& x, int64_t y) { return !__builtin_sub_overflow(x, y, &x); });
    case kir::IntOp::kMul:
      return use([](int64_t& x, int64_t y) { return !__builtin_mul_overflow(x, y, &x); });
    case kir::IntOp::kShiftLeft:
      return use([](int64_t& x, int64_t y) {
        return x >= 0 && y >= 0 && y < 63 && !__builtin_mul_overflow(x, int64_t{1} << y, &x);
      });
    case kir::IntOp::kDiv:
      return division(std::divides{});
    case kir::IntOp::kMod:
      return division(std::modulus{});
    case kir::IntOp::kMin:
      return total([](int64_t x, int64_t y) { return std::min(x, y); });
    case kir::IntOp::kXor:
      return total(std::bit_xor{});
    case kir::IntOp::kLess:
      return total(std::less{});
    case kir::IntOp::kEqual:
      return total(std::equal_to{});
    case kir::IntOp::kAnd:
      return total(std::bit_and{});
    case kir::IntOp::kResize:
      return total([](int64_t x, int64_t) { return x; });
  }
}

template <typename Operation>
std::uint64_t on_halves(DType type, std::uint64_t a, std::uint64_t b, Operation operation) {
  const auto half = [&](int first) {
    const auto value = [&](std::uint64_t word) {
      return Scalar{type, (word >> first) & 0xFFFF}.as_double();
    };
    return Scalar::of(type, operation(value(a), value(b))).bits << first;
  };
  return half(0) | half(16);
}

}  // namespace

void apply_exactly(TypedIntOp op, Mask lanes, int64_t first_thread, Values& a, const Values& b) {
  const std::uint64_t kept = op.result == DType::kI64 ? ~std::uint64_t{0} : ~std::uint32_t{0};
  with_exact(op.op, [&](auto exact) {
    for_each_lane(lanes, [&, op, kept](int lane) {
      const int64_t x = to_integer(op.operand, a.bits[lane]);
      const int64_t y = to_integer(op.operand, b.bits[lane]);
      int64_t value = x;
      if (!exact(value, y) || to_integer(op.result, value) != value) {
        report_overflow(op, x, y, first_thread + lane);
      }
      a.bits[lane] = value & kept;
    });
  });
}

std::uint64_t apply_bitwise(kir::BitOp op, DType type, std::uint64_t a, std::uint64_t b) {
  const std::uint64_t width = type == DType::kI64 ? 64 : 32;
  const std::uint64_t kept = ~std::uint64_t{0} >> (64 - width);
  if ((op == kir::BitOp::kShiftLeft || op == kir::BitOp::kShiftRight) && b >= width) {
    report(Fault::kOverflow, "an {} is shifted by {} bits", to_string(type),
           to_integer(DType::kI32, b));
  }
  switch (op) {
    case kir::BitOp::kAnd:
      return a & b;
    case kir::BitOp::kOr:
      return a | b;
    case kir::BitOp::kShiftLeft:
      return (a << b) & kept;
    case kir::BitOp::kShiftRight:
      return (to_integer(type, a) >> b) & kept;
    case kir::BitOp::kAdd:
      return (a + b) & kept;
    case kir::BitOp::kMul:
      return (a * b) & kept;
    case kir::BitOp::kCount:
      return std::popcount(a);
    case kir::BitOp::kAddF16Pair:
      return on_halves(f16, a, b, std::plus{});
    case kir::BitOp::kMulF16Pair:
      return on_halves(f16, a, b, std::multiplies{});
    case kir::BitOp::kAddBf16Pair:
      return on_halves(bf16, a, b, std::plus{});
    case kir::BitOp::kMulBf16Pair:
      return on_halves(bf16, a, b, std::multiplies{});
    case kir::BitOp::kReinterpret:
      break;
  }
  return a;
}

}  // namespace tilewright::simulator
