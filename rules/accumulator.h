#pragma once

#include "tilewright/schedule.h"

namespace tilewright {

/// Has a reduction accumulate in registers, and returns the block that takes the sums from there:
/// its consumer, if it has just one and that is elementwise; else a new copy.
BlockRef accumulate_in_registers(Schedule& schedule, BlockRef reduction);

}  // namespace tilewright
