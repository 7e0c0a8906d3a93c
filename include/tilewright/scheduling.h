// All of tilewright.h, and the second tier: schedules, queries, rules and intrinsics of one's own.
// docs/scheduling.md and docs/extending.md are the guides.
#pragma once

#include "tilewright/extension.h"
#include "tilewright/queries.h"
#include "tilewright/schedule.h"
#include "tilewright/tilewright.h"
#include "tilewright/tiling.h"
#include "tilewright/user_intrinsic.h"
