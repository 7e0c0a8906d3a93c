#pragma once

#include <map>
#include <set>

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

}  // namespace tilewright::simulator
