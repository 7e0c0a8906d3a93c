// Rows that an index from data groups, as E does in `X[i, k] * W[E[i], j, k]`.
#pragma once

#include <optional>
#include <vector>

#include "ir/tree.h"

namespace tilewright {

/// Some spatial iterators of a block, which together number its rows.
struct Rows {
  /// In the order of their significance. Only the first may have a dynamic extent.
  std::vector<Iterator> iterators;

  Index count() const;
  bool has(const Var& var) const;
  /// The iterators' values in the row with that number.
  Substitution at(const Index& row) const;
};

/// The one lookup through which a factor depends on the rows.
struct RowKey {
  Rows rows;
  Lookup lookup;
  /// It holds the ranges of all the factor's lookups of that element.
  Interval range;

  /// The key of the row with that number.
  Index at(const Index& row) const;
};

/// Nothing unless the block is a sum of products, and its factor has such a lookup.
std::optional<RowKey> row_key(const Block& block, size_t factor);
/// Whether both give the same keys to the same number of rows.
bool sort_alike(const RowKey& a, const RowKey& b);
/// Has each lookup in `value` that the key decides take the key of `row`.
Expr with_key_of(const Expr& value, const RowKey& key, const Index& row);

/// Conditions from data on a block's iterators, such as that a tile has that row. Where one fails,
/// nothing that the block computes reaches global memory.
Guard where_used(const Program& program, const Block& block);
/// The same for all that an iteration of a loop computes.
Guard where_used(const Program& program, const LoopSite& loop);

}  // namespace tilewright
