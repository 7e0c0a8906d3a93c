// Frees a reduction from the congruences that select its terms (analysis/congruences.h). The
// results are split by residue, since those of one residue all take the same terms:
//
//   for y, r < 4:                                    for y0, y1 < 2, r < 2:
//     Y[y] += select((y - r) % 2 == 0,         ->      Y[y0, y1] += X[y0 - r] * W[2 r + y1]
//                    X[(y - r) / 2] * W[r], 0)
//
// What is left of a transposed convolution is thus a batch of ordinary ones, for the later rules.

#include <algorithm>
#include <numeric>

#include "analysis/congruences.h"
#include "rules/contraction/matmul_form.h"
#include "rules/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The longest reducing iterator that `skip_terms` can solve the congruence for. If it has none, as
/// for a filter of one tap, any will do that no other congruence has.
std::optional<size_t> solvable_iterator(const Block& block, const Congruence& congruence) {
  const auto is_in_any = [&](const Iterator& iterator) {
    return std::ranges::any_of(selected_term(block).conditions, [&](const Expr& condition) {
      return as_congruence(condition) && mentions(condition, iterator.var);
    });
  };
  const bool has_terms = std::ranges::any_of(block.iterators, [&](const Iterator& iterator) {
    return iterator.reduces && congruence.multiple.mentions(iterator.var);
  });
  std::optional<size_t> longest;
  for (size_t i = 0; i < block.iterators.size(); ++i) {
    const Iterator& iterator = block.iterators[i];
    const bool solves = has_terms ? plain_scale(congruence.multiple, iterator.var).value_or(0) != 0
                                  : !is_in_any(iterator);
    if (!iterator.reduces || !solves) continue;
    if (!longest || iterator.extent.range().max > block.iterators[*longest].extent.range().max) {
      longest = i;
    }
  }
  return longest;
}

/// Returns false if the block has no congruence left to solve.
bool solve_one_congruence(Schedule& schedule, BlockRef ref) {
  const BlockSite block = site_of(schedule, ref);
  for (const Expr& condition : selected_term(*block).conditions) {
    const std::optional<Congruence> congruence = as_congruence(condition);
    if (!congruence) continue;
    std::optional<size_t> solved = solvable_iterator(*block, *congruence);
    if (!solved) continue;
    for (size_t i = block->iterators.size(); i-- > 0;) {
      const Iterator& iterator = block->iterators[i];
      const int64_t scale = plain_scale(congruence->multiple, iterator.var).value_or(0);
      const int64_t residues = congruence->modulus / std::gcd(scale, congruence->modulus);
      if (iterator.reduces || residues == 1 || iterator.extent.range().max < residues) continue;
      split_with_epilogue(schedule, ref, i, residues);
      if (i < *solved) ++*solved;
    }
    schedule.skip_terms(ref, static_cast<int64_t>(*solved));
    return true;
  }
  return false;
}

}  // namespace

void split_residues(Schedule& schedule, BlockRef block) {
  if (!site_of(schedule, block)->combine) return;
  while (solve_one_congruence(schedule, block)) {
  }
}

}  // namespace tilewright
