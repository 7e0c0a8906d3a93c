// Reductions over a fragment. The digits of the thread's number that a reduction removes from its
// source's layout are the distances of its shuffles:
//
//   for i < 2, j < 32                 for i < 2
//     T[i] = T[i] + E[i, j]     =>      T_term[0] = 0.0
//                                       for j < 32
//                                         T_term[0] = T_term[0] + E[i, j]
//                                       all_reduce(T_term, +, thread / 1 % 4)
//                                       T[i] = T[i] + T_term[0]
#pragma once

#include <vector>

#include "lower/context.h"

namespace tilewright::lowering {

/// `nest` is a perfect nest around a reduction into registers, of whose terms each thread has its
/// own part. Refuses `digits` that are not within a warp.
Node reduce_across_lanes(Context& context, Node nest, const std::vector<ThreadDigit>& digits);

}  // namespace tilewright::lowering
