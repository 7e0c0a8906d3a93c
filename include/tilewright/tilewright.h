// All of Tilewright's C++ interface. docs/library.md is its guide.
#pragma once

#include "tilewright/database.h"
#include "tilewright/dtype.h"
#include "tilewright/error.h"
#include "tilewright/kernel.h"
#include "tilewright/schedule.h"
#include "tilewright/tiling.h"
#include "tilewright/tune.h"
#include "tilewright/workload.h"
