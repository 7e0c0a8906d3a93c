// What several instruction families have in common.
#pragma once

#include <vector>

#include "ir/intrinsic.h"

namespace tilewright {

/// `to[...] = from[...]`.
Program copy_meaning(DType type, const std::vector<int64_t>& extents);

/// `C[i, j] += sum_type(A[i, k]) * sum_type(B[j, k])`.
Program product_meaning(DType a, DType b, DType sum_type, int64_t m, int64_t n, int64_t k);

/// The layout of tensor-core accumulators. Each warp of the `issuer` has 16 rows. In each 8 x 8
/// square, a lane has two neighbours in one row; squares go down the rows first.
Fragment accumulator_fragment(Unit issuer, int64_t columns);

/// Whether `step` is known to divide every value of `index`.
inline bool is_multiple(const Index& index, int64_t step) { return index.divisor() % step == 0; }

/// The distance in elements from a tile's first element to the one `steps` along `axis`.
int64_t distance_along(const kir::TileLayout& layout, size_t axis, int64_t steps);

}  // namespace tilewright
