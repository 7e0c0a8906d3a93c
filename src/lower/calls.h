#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

/// Finds the addresses, layouts and tensor maps of an instruction's operands, and has the intrinsic
/// check them. New maps become parameters of the kernel.
kir::Call make_call(Context& context, const Issue& issue);

}  // namespace tilewright::lowering
