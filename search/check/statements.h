// What the check needs to know of the statements of an unscheduled program.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/program.h"

namespace tilewright {

/// Visits an expression and all that it is made of.
void for_each_part(const Expr& expr, const std::function<void(const Expr&)>& visit);

/// The statements of a program, by the buffers that they define, at given sizes.
class Statements {
 public:
  Statements(Program program, std::span<const int64_t> sizes);

  const Program& program() const { return program_; }
  std::span<const int64_t> sizes() const { return sizes_; }
  /// In the program's order, so each comes after those that it reads.
  const std::vector<BlockPtr>& all() const { return blocks_; }
  /// The statement that defines a buffer. Null for an input and for a reduction.
  const Block* elementwise(BufferId buffer) const;

  const std::vector<int64_t>& shape(BufferId buffer) const { return shapes_[at(buffer)]; }
  int64_t elements(BufferId buffer) const;
  int64_t extent(const Iterator& iterator) const;
  /// How many values a statement combines into one element.
  int64_t terms(const Block& block) const;
  /// Whether data picks its terms' elements, so that any number of them may be the same.
  bool gathers_terms(const Block& block) const;
  /// The steps of all the statements together.
  double all_terms() const;

  /// For each axis of each buffer: whether a step of `period` along it leaves every value as it is,
  /// given that all the inputs of more elements repeat with that period.
  std::vector<std::vector<bool>> periodic_axes(int64_t period) const;

  static size_t at(BufferId buffer) { return static_cast<size_t>(buffer); }

 private:
  Program program_;
  std::vector<int64_t> sizes_;
  std::vector<BlockPtr> blocks_;
  std::vector<const Block*> definitions_;
  std::vector<std::vector<int64_t>> shapes_;
};

}  // namespace tilewright
