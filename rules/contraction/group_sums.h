// A group sum: a reduction over the groups into which a product's terms are cut, of any elementwise
// function of each group's sums. Scales by block are one:
//
//   P[m, n, g] += A[m, 128 g + k] * B[n, 128 g + k]          the product, over one group's terms
//   S[m, n] += P[m, n, g] * U[g, m] * V[n / 128, g]          the group sum; U and V are its scales
//
// Pooling is another: its groups are the places of a window, which only one factor has.
//
// Every tiling runs the groups of a tile in turn, and keeps P in registers. S then stands where the
// product's own sums would, for the epilogue and for split-K.
#pragma once

#include <optional>
#include <vector>

#include "rules/contraction/matmul_form.h"

namespace tilewright {

/// More terms than this, of an iterator that only one factor has, are the column of a chain.
inline constexpr int64_t kMostPooledPlaces = 27;

/// The unscheduled blocks that lead from a product to its group sum, which is the last of them. The
/// others are elementwise, such as a rounding. Empty if it has none.
std::vector<BlockSite> path_to_group_sum(const Program& program, const Block& product);
/// The group sum, if it reads the product itself.
std::optional<BlockSite> group_sum_of(const Program& program, const Block& product);
bool is_group_sum(const Program& program, const Block& block);

/// The position of the product's iterator that `sum`, its group sum, reduces.
size_t group_iterator(const Program& program, const Block& product, const Block& sum);

// ---- For a form that has a group sum ----

/// The position of the product's iterator over the groups.
size_t group_iterator(const MatmulForm& form);

/// The K of a pipeline stage that holds one whole group, in whole instructions. Nothing if a group
/// has a window, or is too long for that.
std::optional<int64_t> stage_of_group(const MatmulForm& form, int64_t instruction_k);

/// The counts of equal parts, of several groups each, into which the groups can be cut.
std::vector<int64_t> group_part_counts(const MatmulForm& form);
/// Split-K: the parts become the product's iterator just before that over the groups, and an axis
/// of the group sum's result. Returns the new block that adds them up.
BlockRef split_groups(MatmulForm& form, int64_t parts);

}  // namespace tilewright
