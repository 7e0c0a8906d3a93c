// The first half of the cost model: how long a schedule should take, read off its loop IR.
#pragma once

#include <span>

#include "ir/program.h"
#include "ir/target.h"
#include "tilewright/extension.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// Takes a schedule before or after its postprocessors, with a value for each dynamic size. Throws
/// ScheduleError if it plainly does not fit the target.
Estimate estimate(const Program& program, const Target& target, std::span<const int64_t> sizes);

}  // namespace tilewright
