// Blocks that can share a kernel, because they work on the same rows and no row needs another.
// A "row" is one value of some spatial iterators: a row of a softmax, or one pixel and channel.
#pragma once

#include <functional>
#include <vector>

#include "ir/tree.h"
#include "rules/common/reductions.h"

namespace tilewright {

/// Whether the value calls a function that takes more than a few instructions.
bool is_costly(const Expr& value);

struct FusedBlock {
  BlockSite site;
  /// The positions of the iterators that pick a row, in the same order in every block.
  std::vector<size_t> rows;
  /// The positions of the others, without those of extent 1.
  std::vector<size_t> columns;

  /// Its rows are all its spatial iterators.
  static FusedBlock by_results(const BlockSite& site);
  const Iterator& row(size_t i) const { return site->iterators[rows[i]]; }
  const Iterator& column(size_t i) const { return site->iterators[columns[i]]; }
};

/// Unscheduled blocks, in the order in which they run.
using Fusion = std::vector<FusedBlock>;

/// Whether a block of the fusion reads `buffer`.
bool reads(const Fusion& fusion, BufferId buffer);
bool has_reduction(const Fusion& fusion);
bool has_short_runs(const Fusion& fusion, int64_t accumulators);

/// Grows a fusion from `anchor`, through the buffers that blocks share, while `admits` accepts it.
/// Within it, a result is read only at the reader's own row and column.
Fusion fusion_around(const Program& program, const FusedBlock& anchor,
                     const std::function<bool(const Fusion&)>& admits);

/// A block of a kernel that is being made, with the positions of the iterators that pick a row.
struct KernelBlock {
  BlockRef block{};
  std::vector<size_t> rows;
};

/// A fusion's blocks, by where their results go. Both lists are in the order in which they run.
struct KernelBlocks {
  /// These write registers, and are to be computed where they are needed.
  std::vector<KernelBlock> inner;
  /// These write global memory, which the kernel does not read. They do not reduce, and have at
  /// least one row iterator. Their loops are to be merged.
  std::vector<KernelBlock> stores;
};

/// Moves each result that the fusion reads, or reduces into, to registers. If it is also needed
/// elsewhere, a new block stores it.
KernelBlocks keep_in_registers(Schedule& schedule, const Fusion& fusion);

/// `merge_nests`, which then binds all but the last `kept` of the merged loops to the grid.
std::vector<LoopRef> merge_into_grid(Schedule& schedule,
                                     const std::vector<std::vector<LoopRef>>& nests, size_t kept);

}  // namespace tilewright
