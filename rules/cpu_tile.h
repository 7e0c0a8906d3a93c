// The decisions that shape a CPU's tiles, taken from the registers outward.
#pragma once

#include "tilewright/schedule.h"

namespace tilewright {

/// A sum of products, as the registers see it: its columns run along a vector's lanes.
struct CpuProblem {
  /// The most that any sizes give it. `window` counts the other reducing iterators' points, and
  /// `batch` the other spatial ones'.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t terms = 0;
  std::int64_t window = 1;
  std::int64_t batch = 1;
  /// The terms that a lane adds at once. Together they take 32 bits.
  std::int64_t unit_terms = 1;
  /// The registers that each vector of the columns' factor takes.
  std::int64_t registers_per_vector = 1;
};

struct CpuTile {
  /// The register tile.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  /// The tasks along the rows, and the register tiles along those of each.
  std::int64_t row_tasks = 0;
  std::int64_t row_tiles = 0;
  /// A task takes its columns in `blocks`, each `panels` register tiles wide.
  std::int64_t blocks = 0;
  std::int64_t panels = 0;
  /// The terms of a block, or 0 for all.
  std::int64_t terms = 0;
};

CpuTile choose_cpu_tile(Schedule& schedule, const CpuProblem& problem);

}  // namespace tilewright
