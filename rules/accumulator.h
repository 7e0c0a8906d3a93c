#pragma once

#include <optional>

#include "ir/tree.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The one reader of a block's temporary result, if that is unscheduled and reads each element
/// once.
std::optional<BlockSite> sole_consumer(const Program& program, const Block& producer);

/// Has a reduction accumulate in registers, and returns the block that takes the sums from there:
/// its sole consumer, or else a new copy.
BlockRef accumulate_in_registers(Schedule& schedule, BlockRef reduction);

}  // namespace tilewright
