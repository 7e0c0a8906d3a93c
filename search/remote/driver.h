// Sharing a list of workloads among the members of a Ray cluster.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "frontend/task_list.h"
#include "search/api/search.h"
#include "search/remote/transport.h"

namespace tilewright::remote {

/// How one workload has ended on one kind of card.
struct Result {
  /// For that card, which need not be in this machine.
  DesignSpace space;
  /// Summed over its slices. It has no rejections.
  Outcome outcome;
  Seconds took{};
  std::optional<std::string> error;
};

struct Options {
  /// Its time is for the whole list, and counts from when the first slice is sent.
  TuneOptions tuning;
  /// Called as each workload ends.
  std::function<void(const Result&)> on_result;
  /// Once it returns true, the slices in flight are cut short, and no other is sent.
  std::function<bool()> is_interrupted = [] { return false; };

  /// These bound what is lost with a member.
  Seconds longest_slice{60};
  std::int64_t most_trials_in_slice = 256;
};

/// Tunes each task on each kind of card that the cluster has, and stores the records as they
/// arrive. Tasks that have no winner go first. With no limit, one whose last search has converged
/// is only reported. Throws Error if no member ever greets.
void tune_list(Transport& transport, std::span<const Task> tasks, Store& store,
               const Options& options);

}  // namespace tilewright::remote
