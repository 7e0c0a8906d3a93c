// Tuning all the workloads of a model at once, for a caller that waits (docs/internals/search.md).
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "database/store.h"
#include "search/evolve/builder_pool.h"
#include "search/measure/measurer.h"
#include "search/space/design_space.h"

namespace tilewright {

struct ModelTask {
  DesignSpace space;
  /// How often one call of the model launches it.
  int64_t count = 1;
  /// The values of its ranged sizes in the call at hand.
  std::vector<int64_t> sizes;
};

/// One of the two is set.
struct TaskOutcome {
  /// At the task's sizes.
  std::optional<double> microseconds;
  std::optional<std::string> failure;
};

/// First gives each task a checked and stored kernel, which may take longer than `time`. What is
/// left of that goes into searches where the model's time is. It also ends with the caller's
/// deadline. Throws InputError for a file that cannot be written, and for a time that is none.
std::vector<TaskOutcome> tune_model(std::span<const ModelTask> tasks, Store& store,
                                    Measurer& measurer, Seconds time,
                                    int threads = compile_threads());

}  // namespace tilewright
