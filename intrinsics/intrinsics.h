// The instruction families. Each is one function from parameters to a record, in a file of its own.
#pragma once

#include "intrinsics/groups.h"
#include "ir/intrinsic.h"

namespace tilewright {

/// The record for a name. Throws ScheduleError for an unknown family, or parameters that it lacks.
IntrinsicPtr find_intrinsic(const IntrinsicName& name);

/// `wgmma<type, n>`: a 64 x n x 16 product of shared operands, added to f32 registers.
Intrinsic make_wgmma(const IntrinsicName& name);
IntrinsicGroup wgmma_group(DType type);
/// `tma_load<type, extents...>`: a box from global to shared memory.
Intrinsic make_tma_load(const IntrinsicName& name);
/// `tma_store<type, extents...>`: a box from shared to global memory.
Intrinsic make_tma_store(const IntrinsicName& name);
/// `stmatrix<type, columns>`: 16 rows of 8 or 16 columns, from registers to shared memory.
Intrinsic make_stmatrix(const IntrinsicName& name);

}  // namespace tilewright
