#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"
#include "ir/target.h"
#include "schedule/trace.h"
#include "support/internals.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// Makes a decision: returns a position in `options`, which is not empty. Names are unique within
/// a schedule. Similar options are neighbours, and the first is always a fair choice.
using Chooser = std::function<size_t(std::string_view name, std::span<const std::string> options)>;

struct Schedule::State {
  Workload workload;
  Target target;
  Program program;
  Trace trace;
  /// What each result of the trace names. A handle is a position here.
  std::vector<NodeId> results;
  /// If empty, every decision takes its first option.
  Chooser chooser;

  template <typename Ref>
  NodeId node(Ref handle) const {
    return results.at(static_cast<size_t>(handle));
  }
};

inline const Schedule::State& state_of(const Schedule& schedule) {
  return detail::Internals::state(schedule);
}

Schedule make_schedule(const Workload& workload, const Target& target, Chooser chooser = {});

/// Applies a trace to a workload, which need not be the one that it was made for. Throws
/// ScheduleError, naming the step that does not apply and why; InputError if a step is malformed.
Schedule replay(const Trace& trace, const Workload& workload, const Target& target);

}  // namespace tilewright
