#pragma once

#include <vector>

#include "simulate/expressions.h"

namespace tilewright::simulator {

/// A kernel's body as a flat list, so that a warp can stop anywhere and go on later. The body must
/// outlive it.
std::vector<Instruction> flatten(const kir::Body& body, Symbols& symbols);

}  // namespace tilewright::simulator
