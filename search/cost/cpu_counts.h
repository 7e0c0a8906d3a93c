// How much each block asks of a CPU's cores and caches, counted from the loop IR.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "ir/program.h"
#include "ir/target.h"

namespace tilewright {

/// What a core does in one pass of a block's straight code: its unrolled and vector loops.
struct CpuPass {
  /// Vector or scalar operations, in issues on one arithmetic port.
  double arithmetic = 0;
  double loads = 0;
  double stores = 0;
  /// Tests of guards, and divisions for addresses.
  double index_steps = 0;
  /// The operations that each wait for the one before.
  double chain = 0;
  /// The vector registers that it needs at once.
  double registers = 0;
};

struct CpuCounts {
  CpuPass pass;
  double passes = 0;
  /// How often its innermost loop starts.
  double starts = 0;
  /// The bytes that miss L1, L2 and L3.
  std::array<double, 3> missed{};
  /// The iterations of the parallel loop around it, or 1. How often that loop starts, if this
  /// is its first block.
  double tasks = 1;
  double forks = 0;
};

/// One for each block, over all cores, with a value for each dynamic size.
std::vector<CpuCounts> cpu_counts_of(const Program& program, const Target& target,
                                     std::span<const int64_t> sizes);

}  // namespace tilewright
