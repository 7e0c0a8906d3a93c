#pragma once

#include <optional>

#include "ir/tree.h"

namespace tilewright {

/// The unit that a loop is bound to, if it is.
std::optional<Unit> unit_of(const Loop& loop);
/// The same, if that unit is a part of one CTA.
std::optional<Unit> unit_within_cta(const Loop& loop);
/// Whether different CTAs run the loop's iterations.
bool spans_ctas(const Loop& loop);
/// Whether each iteration goes to a whole CTA, cluster or core, which waits for no other.
bool picks_tiles(const Loop& loop);

/// Throws ScheduleError unless running the loop in its mode computes what running it in order does.
/// A primitive asks when it sets a mode. Lowering asks again, as later steps may have moved blocks.
void check_loop_mode(const Program& program, const LoopSite& loop);

}  // namespace tilewright
