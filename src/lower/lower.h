#pragma once

#include "ir/plan.h"
#include "ir/program.h"
#include "ir/target.h"

namespace tilewright {

/// Turns a scheduled program into kernels and their launch plan. Throws ScheduleError if the
/// schedule cannot be carried out, or breaks a limit of the target.
kir::Plan lower(const Program& program, const Target& target);

}  // namespace tilewright
