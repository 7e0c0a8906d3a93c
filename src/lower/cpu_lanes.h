// Bringing the assignment in a vectorized loop into the form that vector instructions have.
#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

/// Whether each access is contiguous in the lane or ignores it, the guard picks a run of lanes, and
/// nothing else depends on the lane.
bool is_one_vector_statement(const Assign& assign, const Var& lane);

/// Nodes that do what the assignment does, and are nearer to one vector statement. A part that does
/// not fit goes through new registers, or else runs lane by lane.
Nodes stage_lanes(Context& context, const For& loop, const Assign& assign);

}  // namespace tilewright::lowering
