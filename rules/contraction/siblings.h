// Sums of products over one domain, which share a consumer, can be tiled as one. A common factor is
// then loaded once, and the consumer takes all the sums from registers:
//
//   for i, j, k: G[i, j] += X[i, k] * A[j, k]        for tiles, k:
//   for i, j, k: U[i, j] += X[i, k] * B[j, k]   ->     load X, A, B; G += ...; U += ...
//   for i, j:    Y[i, j] = f(G[i, j], U[i, j])       for tiles: Y = f(G, U), in the same kernel
#pragma once

#include <functional>
#include <vector>

#include "rules/contraction/matmul_form.h"

namespace tilewright {

/// An unscheduled sum of products and, if that is chosen, those of its siblings that the tiling
/// `accepts`, in the order in which they run.
std::vector<BlockRef> choose_siblings(Schedule& schedule, BlockRef product,
                                      const std::function<bool(const Block&)>& accepts);

/// Those of `products` that read each distinct value in the place of factor `which`.
std::vector<std::vector<BlockRef>> by_factor(const Schedule& schedule,
                                             const std::vector<BlockRef>& products, int64_t which);

/// Merges the loops of products that have been tiled alike, from the first of their `tile_loops` to
/// `last`. Those are the first product's, and its handles then name the merged loops.
void merge_through(const MatmulForm& form, LoopRef last);

}  // namespace tilewright
