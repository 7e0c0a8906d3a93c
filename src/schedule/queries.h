// What rules and postprocessors ask of a schedule, by its handles.
#pragma once

#include <optional>
#include <vector>

#include "ir/tree.h"
#include "schedule/state.h"

namespace tilewright {

inline const Program& program_of(const Schedule& schedule) { return state_of(schedule).program; }
BlockSite site_of(const Schedule& schedule, BlockRef block);
int64_t extent_of(const Schedule& schedule, LoopRef loop);

/// An earlier handle of the block if there is one, so that the trace stays short; else a new one.
BlockRef handle_of(Schedule& schedule, NodeId block);

/// Whether no rule has touched the block's loops yet.
bool is_unscheduled(const Program& program, const BlockSite& block);

/// The loops that a block was given last: one for each of its iterators.
std::vector<LoopRef> own_loops(Schedule& schedule, BlockRef block);

}  // namespace tilewright
