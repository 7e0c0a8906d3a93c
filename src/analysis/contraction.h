// Sums of products, and how their iterators map onto a matrix instruction's.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "ir/program.h"

namespace tilewright {

/// The two factors of a sum of products, each without the cast that widens it to the sum's type.
std::optional<std::array<Expr, 2>> factors_of(const Block& block);

/// The sum of products with another factor in the place `which`.
Block with_factor(Block block, size_t which, Expr factor);

/// Maps the iterators of `from` to those of `to`, if both blocks have iterators of the same extents
/// and kinds, in the same order.
std::optional<Substitution> same_domain(const Block& from, const Block& to);
/// Whether both are sums of products over the same domain, with one value for factor `which`.
bool share_factor(const Block& a, const Block& b, size_t which);

/// What an iterator of a sum of products indexes, besides the result.
enum class IteratorClass : std::uint8_t {
  kFirst,    ///< The first factor alone: M.
  kSecond,   ///< The second factor alone: N.
  kReduced,  ///< Both, and not the result: K.
  kOther,    ///< A batch, or an iterator that fits no class above.
};

std::vector<IteratorClass> classify(const Block& block, const std::array<Expr, 2>& factors);

/// How many factors have rows of their own, along which the other factor is reused: 2 in a product
/// of matrices, 1 in one of a matrix and a vector, and 0 in any other block.
int product_rank(const Block& block);

}  // namespace tilewright
