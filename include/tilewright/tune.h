#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/database.h"
#include "tilewright/extension.h"
#include "tilewright/workload.h"

namespace tilewright {

/// How far a search has come.
struct Progress {
  /// The candidates that it has run, and how many of those were wrong, faulted or hung.
  std::int64_t trials = 0;
  std::int64_t failed = 0;
  std::optional<double> best_microseconds;
  std::chrono::duration<double> elapsed{};
};

/// With neither `time` nor `trials`, a search ends when it has converged.
struct TuneOptions {
  /// For the whole call, to within a second. A limit below 5 s is stretched up to that, if the
  /// workload has no kernel yet.
  std::optional<std::chrono::duration<double>> time;
  /// How many candidates to run, beyond those that the database holds.
  std::optional<std::int64_t> trials;
  std::uint64_t seed = 0;
  /// "auto", "cuda", "cuda:N", "cpu", or an architecture of this CPU such as "avx2".
  std::string target = "auto";
  /// If not empty, the only families of instructions that a sum of products may use.
  std::vector<std::string> intrinsics;
  /// Called on the caller's thread, after each trial and during any wait. Returning false
  /// ends the search, which keeps its best so far.
  std::function<bool(const Progress&)> on_progress;
  /// The caller's own rules, postprocessors and cost.
  Extensions extensions;
};

struct TuneResult {
  /// The time of the best kernel at the largest sizes, and its noise as a fraction of that. There
  /// is no time if the workload is empty, or if the search was ended or ran out of time before any
  /// candidate was right.
  std::optional<double> microseconds;
  double spread = 0;
  /// The trials of this call, and how many of them failed.
  std::int64_t trials = 0;
  std::int64_t failed = 0;
};

/// Searches for the fastest kernel, resuming from what the database holds, and stores every trial.
/// A range is shared out among up to 8 kernels (docs/tuning.md). Throws InputError for bad options
/// or a missing device, and ScheduleError, with each reason's count, if nothing valid was found.
TuneResult tune(const Workload& workload, Database& database, const TuneOptions& options = {});

}  // namespace tilewright
