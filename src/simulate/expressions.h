// Expressions and addresses, resolved once and then evaluated for many warps.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string_view>

#include "simulate/machine.h"

namespace tilewright::simulator {

/// Gives each variable and memory of a kernel its place.
class Symbols {
 public:
  /// The plan's sizes are the first variables.
  explicit Symbols(const Launch& launch);

  const Launch& launch() const { return launch_; }
  size_t declare(const kir::Variable& variable);
  size_t slot(const kir::Variable& variable) const;
  const Array& declare(const kir::Memory& registers);
  const Array& array(const kir::Memory& memory) const;
  /// Notes that the kernel writes this memory.
  void mark_written(const kir::Memory& memory);

  size_t variables() const { return variables_.size(); }
  size_t register_arrays() const { return register_arrays_; }
  bool is_written(const kir::Memory& memory) const { return written_.contains(memory); }

 private:
  const Launch& launch_;
  std::map<kir::Variable, size_t> variables_;
  std::map<kir::Memory, Array> arrays_;
  size_t register_arrays_ = 0;
  std::set<kir::Memory> written_;
};

/// Computes an expression in some lanes of a warp. The others' results mean nothing.
using Evaluator = std::function<void(Warp&, Mask, Values&)>;
Evaluator prepare(const kir::Expr& expr, const Symbols& symbols);

/// An integer or a bool that steers the kernel, and so must not be poison.
class Control {
 public:
  /// `role` is for reports: "a branch".
  Control(const kir::Expr& expr, const Symbols& symbols, std::string role);

  Integers operator()(Warp& warp, Mask lanes) const;
  /// The lanes in which it is not zero.
  Mask holds(Warp& warp, Mask lanes) const;
  /// The value on which these lanes of all these warps must agree.
  int64_t uniform(std::span<Warp* const> warps, Mask lanes) const;

 private:
  Evaluator value_;
  DType type_;
  std::string role_;
};

/// An address, and the accesses that ordinary code makes through it.
class Place {
 public:
  Place(const kir::Address& address, const Symbols& symbols);

  const Array& array() const { return array_; }
  /// Each lane's offset, once `count` elements there are known to be in bounds and aligned as one.
  Integers offsets(Warp& warp, Mask lanes, int64_t count = 1) const;
  Value load(Warp& warp, int lane, int64_t offset) const;
  void store(Warp& warp, int lane, int64_t offset, Value value) const;

 private:
  Array array_;
  Control offset_;
};

/// Reports a fault unless the array has `count` elements from `offset` on.
void require_in_bounds(const Array& array, int64_t offset, int64_t count, int64_t thread);

}  // namespace tilewright::simulator
