// Brings a sum of products into the form of a matmul, which is the state that every tiling starts
// from. Each iterator is classed by the operands that it indexes, and each class is fused into M, N
// or K. Spatial iterators that are left form the batch, and reducing ones the window:
//
//   for n, p, q, o, r, s, c:                  for m, o, r, s, c:           M = (n, p, q)
//     Y[n, p, q, o] +=                 ->       Y[m, o] +=                 N = o, K = c
//       X[n, p + r, q + s, c] * W[o, r, s, c]     X[...] * W[o, r, s, c]   window = r, s
//
// No data moves. It refuses a block that lacks one of the three classes, such as a dot product.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "ir/intrinsic.h"
#include "ir/tree.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// A value for M and one for N; or for the operand that has that axis, which is A or B.
template <typename T>
using MN = std::array<T, 2>;
inline constexpr size_t kM = 0;
inline constexpr size_t kN = 1;

/// A block, and the positions of its iterators that follow M and N.
struct TiledBlock {
  BlockRef block{};
  MN<size_t> axes{};
};

/// Each tiling extends this with its tile and its loops, and passes it through a chain of steps.
struct MatmulForm {
  Schedule& schedule;
  /// One sum of products, or siblings that are tiled as one.
  std::vector<BlockRef> products;
  /// The positions of M and N, and of K, among their iterators.
  MN<size_t> axes{};
  size_t k = 0;
  /// Which factor of the product is A and which B, and their types.
  MN<int64_t> factors{0, 1};
  MN<DType> types{};
  /// Once its loops are split: those over the batch and the tiles, which a grid then takes.
  std::vector<LoopRef> tile_loops;
  /// Set if the product's sums are those of one group, and this block adds them (group_sums.h).
  std::optional<TiledBlock> group_sum;

  TiledBlock product() const { return {products[0], axes}; }
  /// The block whose result the epilogue reads.
  TiledBlock sums() const { return group_sum.value_or(product()); }
  BlockSite site() const;
  const Target& target() const;
};

/// Why the block cannot sum products of an `a` by a `b` in `sum`; nothing if it can. Of two factors
/// of different types, the narrower may be converted to the other's, if that is exact. Two integers
/// of 8 bits whose products are summed as floats may become f16.
std::optional<std::string> why_no_contraction(const Block& block, DType a, DType b, DType sum);
/// The same for a sum of products in its own types.
std::optional<std::string> why_no_contraction(const Block& product);
/// The reason of an instruction that does not have the types of this sum of products.
std::string lacks_types_of(const Block& block);
/// The allowance that the instruction needs and the program lacks, as a reason.
std::optional<std::string> why_not_allowed(const Intrinsic& instruction, const Program& program);

/// The number that a factor always divides the iterator by, as a grouped convolution does its
/// output channel; else 1.
int64_t divisor_in(const Expr& factor, const Iterator& iterator);

/// Whether the factor reads some element for more than one value of its iterators.
bool has_windows(const Expr& factor);
/// The reducing iterator that makes the best K: the longest of those that slide no window.
size_t best_k(const Block& block);

/// The one reader of a block's temporary result, if that is unscheduled and reads each element
/// once.
std::optional<BlockSite> sole_consumer(const Program& program, const Block& producer);

/// Makes one iterator of those at the positions, in the place of the last.
void fuse_iterators(Schedule& schedule, BlockRef block, const std::vector<int64_t>& positions);
/// These two also change the block's sole consumer, which then still reads it element by element.
/// The first pads the iterator to a multiple of `inner`.
void split_with_epilogue(Schedule& schedule, BlockRef ref, size_t position, int64_t inner);
void fuse_with_epilogue(Schedule& schedule, BlockRef product,
                        const std::vector<int64_t>& positions);
/// Of the steps of `to_matmul_form`, only that which may fuse a window into K.
void offer_fused_terms(Schedule& schedule, BlockRef product);

/// Converts the factors of unscheduled `products`, which `why_no_contraction` accepts, to `types`,
/// and regroups their iterators and those of their group sum and sole consumer. It may decide how
/// much to fuse.
MatmulForm to_matmul_form(Schedule& schedule, const std::vector<BlockRef>& products,
                          MN<DType> types);

}  // namespace tilewright
