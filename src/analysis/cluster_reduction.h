// A reduction whose terms lie in the registers of a cluster's CTAs. Its loop over those CTAs is
// bound to the cluster, and so are those of the statements beside it:
//
//   for tiles
//     for rank on cluster:  S[i, 256 * rank + j] = ...
//     T[i] = 0.0                                            each CTA has a replica
//     for rank on cluster:  T[i] += S[i, 256 * rank + j]    an all-reduce over the CTAs
//     for rank on cluster:  Y[i, 256 * rank + j] = S[i, 256 * rank + j] / T[i]
//
// The CTAs pass one another nothing else, so each keeps just its own part of S.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/tree.h"

namespace tilewright {

/// The reduction into registers that is all that the loop holds, if the loop spreads its terms over
/// a cluster; else null.
BlockPtr reduction_across_ctas(const Program& program, const Loop& loop);

/// The loops in its body that are bound to the cluster, if one of them has such a reduction.
std::vector<LoopPtr> exchanging_loops(const Program& program, const Loop& parent);

/// The mbarriers through which the warps of a CTA await such reductions: two for each.
inline constexpr int64_t kExchangeBarrierBytesPerWarp = 16;
/// The shared memory in which a CTA receives the partial results of one of a kernel's `reductions`.
/// A lone one needs two copies, as a CTA may send the next while another still reads the last.
constexpr int64_t exchange_bytes(int64_t results, int64_t ctas, int64_t reductions) {
  return (reductions == 1 ? 2 : 1) * ctas * (results + (results % 2)) * 4;
}

}  // namespace tilewright
