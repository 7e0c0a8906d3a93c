// The scales of a group sum (contraction/group_sums.h) on their way to the threads that hold its
// sums. Read in place, each group would wait for memory. Instead they are copied to registers:
//
//   for groups, pipelined                   for groups, pipelined
//     P = the product                  ->     P = the product
//     S += P * U[g, m]                        R = U[g, m]      loaded one iteration ahead
//                                             S += P * R
//
// A scale stays in place unless a thread's elements of it are few, and known when compiling.
#pragma once

#include <optional>
#include <vector>

#include "rules/contraction/tiling_steps.h"

namespace tilewright {

/// A load of the group sum from global memory.
struct Scale {
  Access load;
  /// How many neighbours along M, and along N, have one element of it; 0 if all do.
  MN<int64_t> block{};
  /// Whether M and N, where it has them, each run over a whole axis of the tensor. Padding then
  /// spreads to its copies.
  bool spans = true;
};

/// Those that the group sum reads at one place, which follows M and N by plain quotients.
std::vector<Scale> scales_of(const MatmulForm& form);
/// Whether each tile of that extent along M or N meets the scale's blocks in the same way.
bool is_aligned(const Scale& scale, size_t axis, int64_t extent);

/// Has the group sum read a copy of that tensor in `scope`.
BlockRef copy_scale(const MatmulForm& form, const Scale& scale, Scope scope);
/// Before the padding: copies to registers those that span, of all that are still read in place.
std::vector<BlockRef> copy_spanning_scales(const MatmulForm& form);
/// Once the group sum is under `mainloop`, which runs over the groups of a tile with these
/// `extents`: copies the other scales too, and has the mainloop load them and `copies` ahead.
void load_scales_ahead(const MatmulForm& form, std::vector<BlockRef> copies, MN<int64_t> extents,
                       LoopRef mainloop);

}  // namespace tilewright
