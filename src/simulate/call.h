#pragma once

#include "simulate/expressions.h"

namespace tilewright::simulator {

/// Runs an intrinsic by its meaning: gathers the operands, evaluates, and scatters the result.
Instruction prepare(const kir::Call& call, Symbols& symbols);

}  // namespace tilewright::simulator
