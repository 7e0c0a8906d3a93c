// The two phases of `tune_model`.
#pragma once

#include "search/api/tune_model.h"
#include "search/cost/roofline.h"

namespace tilewright {

/// How a task stands. It has a kernel, or else a failure.
struct TaskState {
  const ModelTask* task = nullptr;
  /// The least that it could take at its sizes.
  Roofline roofline;

  /// What the database serves it with; and of those, the one for its sizes, compiled and timed
  /// there.
  std::vector<Piece> pieces;
  std::optional<Candidate> kernel;
  double microseconds = 0;
  std::string failure;

  const DesignSpace& space() const { return task->space; }
  Problem problem() const { return {task->space.workload, task->sizes}; }
  /// The position in `pieces` of the one for its sizes.
  size_t serving() const;
  /// Runs `work`, whose exception becomes the task's failure.
  void attempt(const std::function<void()>& work);
};

/// Gives each task its stored kernel, or else its default one; in their order, on all the threads.
void find_first_kernels(std::span<TaskState* const> states, Store& store, Measurer& measurer,
                        int threads);

/// Searches in short rounds, each for the task that promises to save the most, until `time` has
/// passed or no task promises enough.
void refine_kernels(std::span<TaskState* const> states, Store& store, Measurer& measurer,
                    Seconds time, int threads);

}  // namespace tilewright
