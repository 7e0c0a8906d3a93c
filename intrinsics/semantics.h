// What instructions compute, as loop nests that `tensorize` matches, and what else several families
// have in common, such as the layout of accumulators.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "ir/intrinsic.h"

namespace tilewright {

/// `to[...] = from[...]`, or `to[...] = 0`.
Program copy_meaning(DType type, const std::vector<int64_t>& extents, bool of_zeros = false);

/// As an `m` or an `n`: the product lacks that index.
inline constexpr int64_t kNoAxis = 0;
/// `C[i, j] += A[i, k] * B[j, k]`. Each product is taken in i32 or f32, and cast to `sum_type`.
Program product_meaning(DType a, DType b, DType sum_type, int64_t m, int64_t n, int64_t k);

/// The layout of tensor-core accumulators. Each warp of the `issuer` has 16 rows. In each 8 x 8
/// square, a lane has a pair of neighbours in one row; squares go down the rows first.
inline constexpr int64_t kAccumulatorWarpRows = 16;
inline constexpr int64_t kAccumulatorSquare = 8;
inline constexpr int64_t kAccumulatorPair = 2;
Fragment accumulator_fragment(Unit issuer, int64_t columns);

/// For an instruction that later architectures keep.
inline Interval since_arch(int arch) { return {arch, std::numeric_limits<int>::max()}; }

/// For mma.sync and WMMA, given the count of products times the bytes in an element of a factor.
inline double warp_product_cycles(int64_t bytes) { return static_cast<double>(bytes) / 2048; }

/// The check, and the arguments, of an instruction whose operands are all in registers.
inline void check_nothing(std::span<const TilePlacement> /*operands*/) {}
std::vector<Emission::Argument> register_arguments(const kir::Call& call);

/// Whether `step` is known to divide every value of `index`.
inline bool is_multiple(const Index& index, int64_t step) { return index.divisor() % step == 0; }

/// The distance in elements from a tile's first element to the one `steps` along `axis`.
int64_t distance_along(const kir::TileLayout& layout, size_t axis, int64_t steps);

}  // namespace tilewright
