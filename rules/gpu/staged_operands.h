// Operands of a reduction that differ only from lane to lane, but are not stored that way, as the
// filter of a depthwise convolution on channels-last images. Read in place, each lane of a load
// touches a cache line of its own. So a CTA takes a slab of the lanes' axis, and transposes its
// part of them into shared memory:
//
//   for tiles, slabs               on the grid
//     all threads: W_shared[r, s, c] = W[slab + c, r, s]
//     for threads
//       S[y, x, c] += X[y + r, x + s, slab + c] * W_shared[r, s, c]
#pragma once

#include <vector>

#include "rules/common/fusion.h"

namespace tilewright {

class StagedOperands {
 public:
  /// Finds those of the blocks, which are unscheduled and whose last row runs along the lanes, in
  /// vectors of that length. Decides the slab, and adds their copies.
  StagedOperands(Schedule& schedule, const std::vector<KernelBlock>& blocks, int64_t vector);

  /// The slab's extent; or 0 if nothing is staged.
  int64_t slab() const { return slab_; }
  /// Once their readers are under `loop`, in which a CTA of so many threads has one slab.
  void attach(LoopRef loop, int64_t threads) const;

 private:
  struct Operand {
    BlockRef reader{};
    int64_t position = 0;
    /// Its axis that the lanes index, and the bytes at each index of that.
    size_t axis = 0;
    int64_t bytes = 0;
    BlockRef copy{};
  };

  void find_in(const KernelBlock& own);
  std::vector<int64_t> slabs(int64_t length, int64_t vector) const;

  Schedule& schedule_;
  std::vector<Operand> operands_;
  int64_t slab_ = 0;
};

}  // namespace tilewright
