// skip_terms: visiting only the terms that a congruence (analysis/congruences.h) keeps.
//
//   for y, r < 3                                     for y, r < 2
//     Y[y] += select((y - r) % 2 == 0,         =>      Y[y] += (X[y / 2 - r] where g else 0) *
//                    X[(y - r) / 2] * W[r], 0)                 (W[2 r + y % 2] where g else 0)
//
// Here g is `2 r + y % 2 < 3`. It guards each factor, so that the block stays a sum of products,
// and a term that does not exist is 0 * 0.

#include <algorithm>
#include <numeric>

#include "analysis/congruences.h"
#include "analysis/contraction.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// The values of a variable at which a congruence holds: `first`, and every `step` after it.
struct Solutions {
  Index first;
  int64_t step = 1;
  /// Elsewhere there is none.
  Guard exist;
};

/// Of `scale * var + rest`. Only a multiple of their common divisor can be made up for.
Solutions solve_congruence(int64_t scale, const Index& rest, int64_t modulus) {
  const int64_t common = std::gcd(scale, modulus);
  const int64_t step = modulus / common;
  int64_t factor = 0;
  while (((factor * floor_mod(scale / common, step)) + 1) % step != 0) ++factor;
  return {rest / common * factor % step, step, Guard().require((rest % common) * -1)};
}

Expr zero_outside(const Guard& guard, const Expr& value) {
  return Expr::where(guard, value, Expr::constant(Scalar::of(value.type(), 0)));
}

/// The block's value, but the identity of its reduction where the guard fails.
Expr guarded_term(Block block, const Guard& guard) {
  const auto factors = factors_of(block);
  if (!factors) {
    return Expr::where(guard, block.value,
                       Expr::constant(identity_of(*block.combine, block.value.type())));
  }
  for (const size_t i : {0, 1}) block = with_factor(block, i, zero_outside(guard, factors->at(i)));
  return block.value;
}

void skip_unselected_terms(Program& program, const BlockSite& site, int64_t position) {
  require_unscheduled(program, site);
  if (position < 0 || position >= std::ssize(site->iterators) ||
      !site->iterators[position].reduces) {
    refuse("block {} has no reducing iterator {}", site->name, position);
  }
  const Iterator& old = site->iterators[position];
  SelectedTerm term = selected_term(*site);
  const auto scale_in = [&](const Expr& condition) {
    const std::optional<Congruence> found = as_congruence(condition);
    return found ? plain_scale(found->multiple, old.var) : std::nullopt;
  };
  auto solved = std::ranges::find_if(
      term.conditions, [&](const Expr& condition) { return scale_in(condition).value_or(0) != 0; });
  // One that lacks the iterator keeps all its terms or none, and only moves into the factors.
  if (solved == term.conditions.end()) solved = std::ranges::find(term.conditions, 0, scale_in);
  if (solved == term.conditions.end()) {
    refuse("no remainder of iterator {} selects the terms of block {}", old.var.name(), site->name);
  }
  const auto [multiple, modulus] = *as_congruence(*solved);
  term.conditions.erase(solved);
  const int64_t scale = *plain_scale(multiple, old.var);
  const Solutions solutions = solve_congruence(scale, multiple - (Index(old.var) * scale), modulus);

  Block block = *site;
  Iterator& fewer = block.iterators[position];
  fewer.extent = ceil_div(old.extent, solutions.step);
  fewer.var = Var::below(old.var.name(), fewer.extent);
  const Index visited = (Index(fewer.var) * solutions.step) + solutions.first;
  const Substitution visit(old.var, visited);
  Guard exist = solutions.exist;
  if (old.extent % solutions.step != 0) exist.require_less(visited, old.extent);

  block.value = substitute(term.kept, visit);
  term.kept = guarded_term(block, exist);
  for (Expr& condition : term.conditions) {
    condition = replace_loads(substitute(condition, visit),
                              [&](const Expr& load) { return zero_outside(exist, load); });
  }
  block.value = value_of(term, *block.combine);
  program.body[site.nest] = make_nest(std::move(block));
}

}  // namespace

constinit const Primitive kSkipTerms =
    declare<skip_unselected_terms>("skip_terms", {"block", "position"});

void Schedule::skip_terms(BlockRef block, int64_t position) {
  record(*state_, kSkipTerms, block, position);
}

}  // namespace tilewright
