#pragma once

#include "simulate/machine.h"

namespace tilewright::simulator {

/// Runs every cluster of a kernel to its end.
void run_kernel(Launch& launch);

}  // namespace tilewright::simulator
