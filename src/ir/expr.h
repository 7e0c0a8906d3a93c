// The values that a block computes.
#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "index/guard.h"
#include "index/index.h"
#include "ir/scalar.h"

namespace tilewright {

/// A position in Program::buffers.
enum class BufferId : int {};

/// One element of a buffer, in logical coordinates.
struct Access {
  BufferId buffer{};
  std::vector<Index> indices;

  bool operator==(const Access&) const = default;
};

struct ExprNode;

/// An immutable, typed expression.
class Expr {
 public:
  Expr() = default;

  static Expr constant(Scalar value);
  /// The value of an index, as i32.
  static Expr index(Index value);
  static Expr load(DType type, Access access);
  /// Any operation but a cast. The operands' types must suit it.
  static Expr apply(Op op, std::vector<Expr> operands);
  /// `value` itself if it has that type already.
  static Expr cast(DType type, Expr value);
  /// `inside` where the guard holds, else `outside`. `inside` is not evaluated elsewhere, so it may
  /// read out of bounds there. Directly nested guards with one `outside` are merged.
  static Expr where(Guard guard, Expr inside, Expr outside);

  DType type() const;
  /// The number of nodes, counting a shared one at each use.
  int64_t size() const;
  const ExprNode& node() const { return *node_; }
  template <typename Kind>
  const Kind* as() const;

  /// Compares structure.
  bool operator==(const Expr& other) const;

 private:
  explicit Expr(ExprNode node);

  std::shared_ptr<const ExprNode> node_;
};

struct Apply {
  Op op{};
  std::vector<Expr> operands;

  bool operator==(const Apply&) const = default;
};

struct Where {
  Guard guard;
  Expr inside;
  Expr outside;

  bool operator==(const Where&) const = default;
};

struct ExprNode {
  DType type{};
  std::variant<Scalar, Index, Access, Apply, Where> kind;
  int64_t size = 1;
};

template <typename Kind>
const Kind* Expr::as() const {
  return std::get_if<Kind>(&node_->kind);
}

/// The operation or the cast that `expr` is, applied to other operands.
Expr with_operands(const Expr& expr, std::vector<Expr> operands);
/// Visits each load from left to right, with the conditions under which it is evaluated.
void for_each_load(const Expr& expr, const std::function<void(const Access&, const Guard&)>& visit);
/// Rebuilds `expr` with each load replaced by what `replace` makes of it.
Expr replace_loads(const Expr& expr, const std::function<Expr(const Expr& load)>& replace);
/// `bits(word, first, count)` of an integer, as i32.
Expr bit_field(const Expr& word, const Index& first, int64_t count);

/// Visits the indices of loads, those that are values, and the conditions of guards.
void for_each_index(const Expr& expr, const std::function<void(const Index&)>& visit);
/// Rebuilds `expr` with each of those replaced.
Expr replace_indices(const Expr& expr, const std::function<Index(const Index&)>& replace);
/// The elements that indices take from data are no loads, and only this visits them.
void for_each_lookup(const Expr& expr, const std::function<void(const Lookup&)>& visit);
inline BufferId table_of(const Lookup& lookup) { return static_cast<BufferId>(lookup.table); }

Expr substitute(const Expr& expr, const Substitution& substitution);
bool mentions(const Expr& expr, const std::function<bool(const Var&)>& wanted);
bool mentions(const Expr& expr, const Var& var);

}  // namespace tilewright
