// The kernels that every candidate is checked against.
#pragma once

#include <span>

#include "ir/program.h"
#include "ir/target.h"
#include "search/measure/candidate.h"

namespace tilewright {

/// Gives new strides to each input that a reduction would read across its rows, so that
/// neighbouring outputs read neighbouring elements. They hold for `sizes` alone.
///
/// With one thread for each output, `B[j, k]` costs a warp 32 cache lines for every term, and
/// `B[k, j]` one. The reference has inputs of its own, so it may as well have the latter.
Program with_coalesced_inputs(Program program, std::span<const int64_t> sizes);

/// That program, bound plainly to threads and compiled. Throws InputError if `sizes` do not suit
/// the workload.
Candidate make_reference(const Workload& workload, std::span<const int64_t> sizes,
                         const Target& target);

}  // namespace tilewright
