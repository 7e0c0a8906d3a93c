// The analytical cost model: how long a schedule should take, read off its loop IR. For each kind
// of machine, X_counts says how much a schedule asks of each unit, and X_model what that costs.
// evolve/learned_model.h corrects it from measurements.
#pragma once

#include <span>

#include "ir/program.h"
#include "ir/target.h"
#include "tilewright/extension.h"
#include "tilewright/schedule.h"

namespace tilewright {

// These take a schedule before or after its postprocessors, with a value for each dynamic size.
// They throw ScheduleError if it plainly does not fit the target.
Estimate gpu_estimate(const Program& program, const Target& target, std::span<const int64_t> sizes);
Estimate cpu_estimate(const Program& program, const Target& target, std::span<const int64_t> sizes);

inline Estimate estimate(const Program& program, const Target& target,
                         std::span<const int64_t> sizes) {
  return (target.is_cpu() ? cpu_estimate : gpu_estimate)(program, target, sizes);
}

}  // namespace tilewright
