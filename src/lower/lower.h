#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/plan.h"
#include "ir/program.h"
#include "ir/target.h"

namespace tilewright {

/// Turns a scheduled program into kernels and their launch plan. Throws ScheduleError if the
/// schedule cannot be carried out, or breaks a limit of the target.
kir::Plan lower(const Program& program, const Target& target);

/// The names of the passes that `lower` runs for the target, in order.
std::vector<std::string_view> lowering_passes(const Target& target);
/// The kernels as text, as they stand after one of those passes. Later ones are not run, so what
/// they would refuse can be read. Throws InputError for an unknown name, and else as `lower` does.
std::string lowered_after(const Program& program, const Target& target, std::string_view pass);

}  // namespace tilewright
