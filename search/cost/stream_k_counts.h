// What streaming makes of a kernel's waves, and what it adds to the work of its slowest worker.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/resources.h"

namespace tilewright {

struct StreamKCounts {
  /// The workers that have a run, and the steps of the longest, in tiles.
  double workers = 1;
  double waves = 1;
  /// How often one CTA leaves its sums in the workspace, and the bytes that it writes and reads.
  double handovers = 1;
  double written_bytes = 0;
  double read_bytes = 0;
};

/// Nothing unless the kernel cuts some of so many `tiles`, of so many `steps` each.
std::optional<StreamKCounts> stream_k_counts(const Program& program, const Resources& resources,
                                             int64_t tiles, int64_t steps);

}  // namespace tilewright
