// A chain: a product, and the blocks that work along the rows of its result.
//
//   S[i, j] += A[i, k] * B[j, k]      the head, whose i are the rows and whose j is the column
//   X[i, j] = f(S[i, j])              elementwise on a row's columns
//   M[i] max= X[i, j]                 a reduction along the column
//   O[i, d] += X[i, j] * V[j, d]      a second product, whose d is the width
//   Y[i, d] = g(O[i, d], M[i])        elementwise on what those leave
//
// No row needs another, so a kernel can take some rows through all of the chain.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/tree.h"

namespace tilewright {

/// A row of a second product's results must stay in registers, or in the nearest cache.
inline constexpr int64_t kWidestChain = 256;

struct ChainBlock {
  BlockSite site;
  /// The positions of its iterators. The rows, batch included, are in the head's order.
  std::vector<size_t> rows;
  std::optional<size_t> column;
  std::optional<size_t> width;
  /// Whether it needs a reduction of its whole row. A weight (analysis/weights.h) does not.
  bool awaits_row = false;

  const Index& extent(size_t position) const { return site->iterators[position].extent; }
};

struct Chain {
  /// In the order in which they run, from the head.
  std::vector<ChainBlock> blocks;
  /// Whether one pass along the column, a tile at a time, can compute it all. If not, a kernel must
  /// hold whole rows.
  bool is_streamable = true;

  const ChainBlock& head() const { return blocks.front(); }
  std::span<const ChainBlock> later_blocks() const { return std::span(blocks).subspan(1); }
  const Index& length() const { return head().extent(*head().column); }
  /// Null if it has none.
  const ChainBlock* second_product() const;
  const ChainBlock* writer_of(BufferId buffer) const;
  bool contains(NodeId block) const;
  /// Which factor of a product of the chain has the rows: 0 or 1.
  size_t row_factor(const ChainBlock& product) const;
};

/// The chain that a sum of products heads, with all the unscheduled blocks that can join it.
/// Nothing unless one of them reduces along the column.
std::optional<Chain> chain_from(const Program& program, const BlockSite& head);

/// Whether the chain's head is also the second product of a chain with longer rows, which then has
/// more to gain from it.
bool is_end_of_longer_chain(const Program& program, const Chain& chain);

/// The blocks in the order of a kernel. One that streams takes the second product last of those
/// with the column, so that it can run on into the next tile.
std::vector<ChainBlock> in_kernel_order(const Chain& chain);
/// The most values of each of the first product's elements that a kernel needs at once.
int64_t live_values(const Chain& chain);

}  // namespace tilewright
