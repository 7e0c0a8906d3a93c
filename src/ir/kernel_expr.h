// The expressions of the kernel IR: what one thread computes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/scalar.h"
#include "tilewright/hardware.h"

namespace tilewright::kir {

/// A thread's own scalar, or a dynamic size. Identity is the pointer's. Names in this IR are hints:
/// they may repeat, and may be a user's text.
struct VariableInfo {
  std::string name;
  DType type{};
};
using Variable = std::shared_ptr<const VariableInfo>;
Variable make_variable(std::string name, DType type = DType::kI32);

/// A flat array. Identity is the pointer's.
struct MemoryInfo {
  std::string name;
  DType type{};
  /// kGlobal, kShared or kRegister.
  Scope scope{};
  /// The length of a shared or register array. The plan gives that of a global one.
  int64_t elements = 0;
};
using Memory = std::shared_ptr<const MemoryInfo>;

/// What the launch tells each thread, as i32. Grids and CTAs have one dimension. A CPU has only
/// kCta: the number of the thread in a loop that threads share.
enum class Builtin : std::uint8_t {
  kLane,  ///< The thread's place in its warp.
  kWarp,  ///< The warp's place in its CTA. Every lane of the warp must evaluate it together.
  kCta,   ///< The CTA's place in the grid. Its rank in its cluster is this modulo the size.
  kCtas,  ///< The number of CTAs in the grid.
  /// 0 in one lane of the warp, which is always the same, and 1 in the others. Every lane must
  /// evaluate it together. From sm_90.
  kUnelected,
};

/// Arithmetic for addresses and control. Unlike Op, it must never overflow, and it divides only
/// what is not negative. The operands are both i32 or both i64, or bool for the logical ones.
enum class IntOp : std::uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kMin,
  kXor,
  kShiftLeft,
  kLess,
  kEqual,
  kAnd,     ///< Evaluates its second operand only if the first holds.
  kResize,  ///< One operand, from i32 to i64 or back.
};

/// Operations on the bits of i32 or i64 values, which wrap and never fail.
enum class BitOp : std::uint8_t {
  kAnd,
  kOr,
  /// The second operand is an i32 below the first's width. A right shift keeps the sign.
  kShiftLeft,
  kShiftRight,
  /// On i64, which Op lacks.
  kAdd,
  kMul,
  /// One operand: how many bits of an i32 are set.
  kCount,
  /// On both halves of two i32, as f16 or as bf16. They round to nearest, ties to even.
  kAddF16Pair,
  kMulF16Pair,
  kAddBf16Pair,
  kMulBf16Pair,
  /// One operand: the same bits, from i32 to a float or back. Those that a narrow float lacks are
  /// zero.
  kReinterpret,
};

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  Expr(int64_t value);      // NOLINT(google-explicit-constructor): i32 if it fits, else i64.
  Expr(Variable variable);  // NOLINT(google-explicit-constructor)
  explicit Expr(Scalar value);
  explicit Expr(Builtin builtin);
  explicit Expr(ExprNode node);

  explicit operator bool() const { return node_ != nullptr; }
  DType type() const;
  const ExprNode& node() const { return *node_; }
  template <typename Kind>
  const Kind* as() const;
  /// The value of an integer or bool constant.
  std::optional<int64_t> as_int() const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

/// The element at `offset`, counted in elements.
struct Address {
  Memory memory;
  Expr offset;
  /// If set, in the copy of a shared array that the CTA of this rank in the cluster has. Only a
  /// load and the source of a Move may have one. That CTA must not exit before the read is done.
  Expr rank;
};

struct Arithmetic {
  IntOp op{};
  std::vector<Expr> operands;
};

struct Bitwise {
  BitOp op{};
  std::vector<Expr> operands;
};

/// An operation of the language. Op::kSelect evaluates only the operand that it chooses.
struct Compute {
  Op op{};
  std::vector<Expr> operands;
};

struct ExprNode {
  DType type{};
  /// An Address stands for a load.
  std::variant<Scalar, Variable, Builtin, Address, Arithmetic, Bitwise, Compute> kind;
};

template <typename Kind>
const Kind* Expr::as() const {
  return std::get_if<Kind>(&node_->kind);
}

Expr load(Address address);
Expr compute(Op op, DType result, std::vector<Expr> operands);
/// Widens an i32 that stands beside an i64.
Expr select(Expr condition, Expr yes, Expr no);
Expr boolean(bool value);
Expr resize(DType type, Expr value);

/// Widens a narrower operand, and folds constants and identities.
Expr arithmetic(IntOp op, Expr a, Expr b);
inline Expr operator+(Expr a, Expr b) {
  return arithmetic(IntOp::kAdd, std::move(a), std::move(b));
}
inline Expr operator-(Expr a, Expr b) {
  return arithmetic(IntOp::kSub, std::move(a), std::move(b));
}
inline Expr operator*(Expr a, Expr b) {
  return arithmetic(IntOp::kMul, std::move(a), std::move(b));
}
inline Expr operator/(Expr a, Expr b) {
  return arithmetic(IntOp::kDiv, std::move(a), std::move(b));
}
inline Expr operator%(Expr a, Expr b) {
  return arithmetic(IntOp::kMod, std::move(a), std::move(b));
}
inline Expr operator^(Expr a, Expr b) {
  return arithmetic(IntOp::kXor, std::move(a), std::move(b));
}
inline Expr min(Expr a, Expr b) { return arithmetic(IntOp::kMin, std::move(a), std::move(b)); }
inline Expr less(Expr a, Expr b) { return arithmetic(IntOp::kLess, std::move(a), std::move(b)); }
inline Expr equal(Expr a, Expr b) { return arithmetic(IntOp::kEqual, std::move(a), std::move(b)); }
inline Expr both(Expr a, Expr b) { return arithmetic(IntOp::kAnd, std::move(a), std::move(b)); }

/// Widens a narrower operand, unless it is a shift's distance.
Expr bitwise(BitOp op, Expr a, Expr b);
inline Expr operator&(Expr a, Expr b) { return bitwise(BitOp::kAnd, std::move(a), std::move(b)); }
inline Expr operator|(Expr a, Expr b) { return bitwise(BitOp::kOr, std::move(a), std::move(b)); }
inline Expr operator<<(Expr a, Expr b) {
  return bitwise(BitOp::kShiftLeft, std::move(a), std::move(b));
}
inline Expr operator>>(Expr a, Expr b) {
  return bitwise(BitOp::kShiftRight, std::move(a), std::move(b));
}
Expr count_bits(Expr value);
Expr reinterpret(DType type, Expr value);

/// The result of any IntOp but kResize, in 64 bits.
int64_t apply(IntOp op, int64_t a, int64_t b);

/// The value of an expression of constants, variables and arithmetic, such as a plan holds.
int64_t evaluate(const Expr& expr, const std::function<int64_t(const Variable&)>& value_of);

}  // namespace tilewright::kir
