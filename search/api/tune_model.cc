#include "search/api/tune_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "search/api/model_phases.h"
#include "search/api/pipeline.h"
#include "support/text.h"

namespace tilewright {
namespace {

// The first kernels are given up after the first of these, plus the second for each kernel that a
// thread has to build. That is about ten times what they take.
constexpr Seconds kLeastLimitForFirst{30};
constexpr Seconds kLimitPerFirstKernel{8};
constexpr double kKernelsOfRange = 4;

/// Throws InputError for a task that cannot be launched.
Roofline roofline_of_task(const ModelTask& task) {
  const Workload& workload = task.space.workload;
  const auto holds = [](const Interval& range, int64_t size) {
    return range.min <= size && size <= range.max;
  };
  if (!std::ranges::equal(ranges_of(workload), task.sizes, holds)) {
    fail<InputError>("a task needs a value within each of its workload's ranges ({}), not ({})",
                     join(ranges_of(workload), ", ", range_text), join(task.sizes, ", "));
  }
  if (is_empty(impl_of(workload).program)) fail<InputError>("the workload is empty");
  return roofline_of(workload, task.sizes, peaks_of(workload, task.space.target));
}

Seconds limit_for_first(std::span<TaskState* const> states, int threads) {
  double kernels = 0;
  for (const TaskState* state : states) kernels += state->task->sizes.empty() ? 1 : kKernelsOfRange;
  return kLeastLimitForFirst + (kLimitPerFirstKernel * kernels / threads);
}

}  // namespace

size_t TaskState::serving() const {
  const auto serves_task = [&](const Piece& piece) {
    return std::ranges::any_of(piece.serves, [&](const Interval& sizes) {
      return sizes.min <= task->sizes[piece.axis] && task->sizes[piece.axis] <= sizes.max;
    });
  };
  return std::find_if(pieces.begin(), pieces.end() - 1, serves_task) - pieces.begin();
}

void TaskState::attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    failure = error.what();
  }
}

std::vector<TaskOutcome> tune_model(std::span<const ModelTask> tasks, Store& store,
                                    Measurer& measurer, Seconds time, int threads) {
  if (!std::isfinite(time.count()) || time < Seconds()) {
    fail<InputError>("the time limit must be 0 seconds or more, not {}", time.count());
  }
  if (tasks.empty()) return {};
  const WallClock watch;
  store.prepare_to_write();

  // A workload's further tasks, at other sizes, take the kernels that its first has stored.
  std::vector<TaskState> states(tasks.size());
  std::vector<TaskState*> firsts;
  std::vector<TaskState*> further;
  for (size_t i = 0; i < tasks.size(); ++i) {
    states[i].task = &tasks[i];
    states[i].attempt([&] {
      states[i].roofline = roofline_of_task(tasks[i]);
      firsts.push_back(&states[i]);
    });
  }
  std::ranges::stable_sort(firsts, std::greater{}, [](const TaskState* state) {
    return state->roofline.microseconds() * static_cast<double>(state->task->count);
  });
  std::set<std::string_view> seen;
  for (TaskState*& state : firsts) {
    if (!seen.insert(impl_of(state->space().workload).canonical).second)
      further.push_back(std::exchange(state, nullptr));
  }
  std::erase(firsts, nullptr);

  for (const std::vector<TaskState*>* some : {&firsts, &further}) {
    if (some->empty()) continue;
    finishes(Deadline::current().within(std::max(time, limit_for_first(*some, threads))),
             [&] { find_first_kernels(*some, store, measurer, threads); });
  }
  finishes(Deadline::current(),
           [&] { refine_kernels(firsts, store, measurer, time - watch.elapsed(), threads); });

  std::vector<TaskOutcome> results;
  for (const TaskState& state : states) {
    if (state.kernel) {
      results.push_back({.microseconds = state.microseconds});
    } else {
      results.push_back({.failure = state.failure.empty()
                                        ? "the time ended before a first kernel was checked"
                                        : state.failure});
    }
  }
  return results;
}

}  // namespace tilewright
