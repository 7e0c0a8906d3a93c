// Postprocessors: the steps that take no decision, run on a candidate before it is compiled.
#pragma once

#include <vector>

#include "tilewright/extension.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// Gives each reduction's initial value a block of its own, outside the reducing loops. That
/// block gets the init intrinsic that the reduction's tile is annotated with, or else is
/// vectorized. A reduction across threads keeps its initial value.
void rewrite_reduction_blocks(Schedule& schedule);
/// Tensorizes each tile with the intrinsic that it is annotated with, or rejects the schedule
/// with the difference between the two.
void rewrite_tensorize(Schedule& schedule);
/// Rejects a schedule whose registers have no single owner, or that breaks a limit of its target.
void verify_target(Schedule& schedule);

/// The three above, in that order.
std::vector<Postproc> default_postprocs();

}  // namespace tilewright
