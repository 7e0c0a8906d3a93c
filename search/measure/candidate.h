#pragma once

#include <memory>
#include <string>

#include "ir/plan.h"
#include "ir/target.h"
#include "runtime/compile.h"
#include "schedule/computation.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// A finished schedule, and all that is made of it on the host.
struct Candidate {
  Schedule schedule;
  kir::Plan plan;
  std::string source;
  /// Empty until `compile` has run.
  Binary binary;
};

/// Lowers and prints. Throws ScheduleError.
Candidate make_candidate(Schedule schedule);
/// Throws as `compile_source` does. Under a deadline, NVRTC runs in the worker's executable.
void compile(Candidate& candidate);
/// Throws ScheduleError for code that is not worth a search's time to measure.
void refuse_if_slow(const Binary& binary);

/// The kernels that every candidate is checked against, compiled.
Candidate make_reference(const Workload& workload, const Target& target);

/// The one place that tells the kinds of computation apart, for checking and launching.
std::shared_ptr<const Computation> computation_of(const Workload& workload);

}  // namespace tilewright
