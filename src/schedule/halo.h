// A cache of a buffer that is read with padding can hold that padding, as a border around its
// elements. One guard in the copy then stands for a guard at every load.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace tilewright {

class Halo {
 public:
  /// An empty border around `source`.
  Halo(BufferId source, std::vector<Index> shape);

  /// Grows the border to take the padding of each load in `value` that it can. Returns `value`
  /// without the guards of those loads, which must then be turned to the cache.
  Expr absorb(const Expr& value);

  /// With the border.
  const std::vector<Index>& shape() const { return shape_; }
  /// Where the cache holds an element of the source.
  std::vector<Index> in_cache(std::vector<Index> element) const;
  /// What the cache holds at `place`.
  Expr value_at(const Program& program, std::vector<Index> place) const;

 private:
  std::optional<Expr> absorb(const Where& padded);
  /// On the axes of fixed extent. No other has a border.
  Guard within_source(const std::vector<Index>& element) const;

  BufferId source_;
  std::vector<Index> source_shape_;
  std::vector<Index> shape_;
  /// For each axis, the width of the border before the first element.
  std::vector<int64_t> before_;
  /// The constant that fills the border, once there is one.
  std::optional<Expr> fill_;
};

}  // namespace tilewright
