// Runs an intrinsic's meaning on dense tiles, and carries poison along its dependences.
#pragma once

#include <vector>

#include "ir/program.h"
#include "simulate/lanes.h"

namespace tilewright::simulator {

/// An operand's elements, row-major.
using DenseTile = std::vector<Value>;

class Meaning {
 public:
  /// The program must outlive this.
  explicit Meaning(const Program& program);

  const std::vector<int64_t>& shape(size_t operand) const { return shapes_[operand]; }
  int64_t result_elements() const;
  /// Whether the result is also a source.
  bool reads_result() const { return reads_result_; }
  /// Takes a tile for each operand, and computes the first. That may be empty if it is not read.
  void run(std::vector<DenseTile>& tiles) const;

 private:
  const Program* program_;
  std::vector<std::vector<int64_t>> shapes_;
  bool reads_result_ = false;
  bool is_copy_ = false;
  /// The same nest over flags: an element is 1 if anything that it is computed from is.
  Program dependences_;
};

}  // namespace tilewright::simulator
