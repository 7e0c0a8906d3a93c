// How much a kernel asks of each part of the machine, counted from its loop IR.
#pragma once

#include <span>

#include "analysis/resources.h"

namespace tilewright {

/// What one CTA does in one part of one tile.
struct Phase {
  double matrix_cycles = 0;
  /// Arithmetic and accesses by single threads.
  double thread_operations = 0;
  double shared_bytes = 0;
  double l2_bytes = 0;
  /// Warp-wide ordinary accesses of global memory, times the sectors that each scatters over.
  double global_requests = 0;
  /// The ordinary loads that one producer thread makes.
  double producer_loads = 0;
  /// The barriers and copy instructions that one team passes, one after another.
  double handovers = 0;
};

struct Work {
  /// The tiles, and the clusters that run at once.
  double tiles = 1;
  double workers = 1;
  /// Inside the pipelined loop, or all of a kernel that has none; and outside it.
  Phase main;
  Phase rest;
  /// The iterations of the pipelined loop in one tile.
  double steps = 0;
  /// The size of the global buffers that it reads and writes, and what one wave reads of them.
  double read_bytes = 0;
  double written_bytes = 0;
  double wave_bytes = 0;
};

Work work_of(const Program& program, size_t nest, const Resources& resources, const Target& target,
             std::span<const int64_t> sizes);

}  // namespace tilewright
