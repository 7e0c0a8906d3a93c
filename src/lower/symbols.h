// What stands in the kernel IR for each variable and buffer of the loop IR.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/strides.h"
#include "ir/kernel.h"
#include "ir/program.h"

namespace tilewright::lowering {

kir::Memory make_array(std::string name, DType type, Scope scope, int64_t elements = 0);

class Symbols {
 public:
  /// Made when first asked for, and as wide as the variable's range needs.
  kir::Variable variable(const Var& var);
  void alias(const Var& var, const Var& same) { variables_[var.id()] = variable(same); }
  /// Has `var` computed from other variables wherever it is used.
  void expand_as(const Var& var, Index value) { expansions_.set(var, std::move(value)); }
  /// Makes `size` a function of the dynamic sizes. Returns its definition within the kernel.
  kir::Stmt derive(const Var& size, const kir::Expr& value);
  /// `value` with derived sizes expanded, for the host, which knows only the sizes that a call
  /// gives.
  kir::Expr on_host(const kir::Expr& value) const;

  kir::Expr value(const Index& index);
  kir::Expr value(const Stride& stride);
  kir::Expr value(const Expr& expr, const std::function<kir::Address(const Access&)>& address_of);
  kir::Expr condition(const Guard& guard);

  /// Has `value` stand for a lookup, until `keep_held` leaves only the first `count` such values.
  void hold(const Index& lookup, kir::Expr value);
  bool is_held(const Index& lookup) const {
    return static_cast<bool>(held_value(expansions_(lookup)));
  }
  size_t held_count() const { return held_.size(); }
  void keep_held(size_t count) { held_.resize(count); }

  void allocate(BufferId id, const Buffer& buffer, int64_t elements);
  /// The tables of the lookups in all values so far.
  std::vector<kir::Memory> tables() const;
  bool is_allocated(BufferId id) const { return memories_.contains(id); }
  const kir::Memory& memory(BufferId id) const { return memories_.at(id); }

 private:
  kir::Expr expanded_value(const Index& index);
  /// Unset unless the lookup, whose variables have been expanded, is held.
  kir::Expr held_value(const Index& lookup) const;
  kir::Expr looked_up(const Lookup& lookup, Interval range);

  std::map<int64_t, kir::Variable> variables_;
  std::map<BufferId, kir::Memory> memories_;
  /// The global buffers of integers, and those of them that have been looked up.
  std::map<BufferId, Buffer> integers_;
  std::set<BufferId> tables_;
  std::vector<std::pair<Index, kir::Expr>> held_;
  Substitution expansions_;
  std::map<kir::Variable, kir::Expr> derived_;
};

}  // namespace tilewright::lowering
