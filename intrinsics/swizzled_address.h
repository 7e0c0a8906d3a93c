// The address of a tile's part in swizzled shared memory, in the form that costs the least to form.
#pragma once

#include "ir/kernel.h"

namespace tilewright {

/// Adds the terms of `offset` that are whole periods of the swizzle after it has been applied. In
/// unrolled loops those become the instructions' immediate offsets, and a few registers serve all.
kir::Address swizzled_address(const kir::Memory& memory, const kir::Expr& offset, int64_t swizzle);

}  // namespace tilewright
