// Arithmetic on addresses and on bits, with a report wherever C would leave the result undefined.
#pragma once

#include <cstdint>

#include "ir/kernel_expr.h"
#include "simulate/lanes.h"

namespace tilewright::simulator {

/// The value of an i32, an i64 or a bool.
inline int64_t to_integer(DType type, std::uint64_t bits) {
  return type == DType::kI32 ? static_cast<std::int32_t>(bits) : static_cast<int64_t>(bits);
}

struct TypedIntOp {
  kir::IntOp op{};
  DType operand{};
  DType result{};
};

/// Sets `a` to `a op b` in these lanes of the warp that starts at `first_thread`.
void apply_exactly(TypedIntOp op, Mask lanes, int64_t first_thread, Values& a, const Values& b);

/// The result of `op` on values as in Scalar::bits, of which the first has the type `type`. Reports
/// a shift by a distance that C leaves undefined.
std::uint64_t apply_bitwise(kir::BitOp op, DType type, std::uint64_t a, std::uint64_t b);

}  // namespace tilewright::simulator
