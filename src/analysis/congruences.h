// Reductions that keep only every so many terms, as a transposed convolution does:
//
//   sum(r) select((y - r) % 2 == 0, X[(y - r) / 2] * W[r], 0)
//
// A condition `index % modulus == constant` is a congruence.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace tilewright {

/// It holds where the modulus divides `multiple`.
struct Congruence {
  Index multiple;
  int64_t modulus = 1;
};
std::optional<Congruence> as_congruence(const Expr& condition);

/// A reduction's term, which is `kept` where all the conditions hold, and else the identity.
struct SelectedTerm {
  std::vector<Expr> conditions;
  Expr kept;
};
SelectedTerm selected_term(const Block& reduction);
/// The inverse of `selected_term`.
Expr value_of(const SelectedTerm& term, Op combine);

/// The scale at which an index has the variable; nothing if it has a quotient or a remainder of it.
std::optional<int64_t> plain_scale(const Index& index, const Var& var);

}  // namespace tilewright
