#pragma once

#include <string>
#include <vector>

#include "index/index.h"

namespace tilewright {

/// A conjunction of conditions, each of the form `index >= 0`. Those that the variables' ranges
/// prove are not kept, so an empty guard always holds.
class Guard {
 public:
  /// Adds the condition `condition >= 0`.
  Guard& require(const Index& condition);
  Guard& require_less(const Index& a, const Index& b) { return require(b - a - 1); }
  /// Adds `0 <= index < extent`.
  Guard& require_within(const Index& index, const Index& extent);
  Guard& require_all(const Guard& other);

  bool empty() const { return conditions_.empty(); }
  const std::vector<Index>& conditions() const { return conditions_; }
  /// Whether each condition of `other` is one of ours, or a looser form of one.
  bool implies(const Guard& other) const;
  bool mentions(const std::function<bool(const Var&)>& wanted) const;
  Guard substituted(const Substitution& substitution) const;

  bool operator==(const Guard&) const = default;

 private:
  bool implies(const Index& condition) const;

  std::vector<Index> conditions_;
};

/// `s / d <= r` as `s < (r + 1) d`, if that term of the condition is such a quotient.
Index without_division(const Index& condition, const Term& quotient);

/// A condition as `left < right`, with no negative term on either side.
struct Inequality {
  Index left;
  Index right;
};
Inequality as_inequality(const Index& condition);

/// Such as `64 * ko + k < 1000 and i < M`.
std::string to_string(const Guard& guard, const VarNamer& namer = {});

}  // namespace tilewright
