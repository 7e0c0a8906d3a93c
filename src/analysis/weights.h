// The factors of a sum's term, and among them the weights that `rebase` leaves:
//
//   quick_exp2((x - max(M[i], lowest)) * rate)
//
// The base, max(M[i], lowest), is finite even in a row that so far has only -inf. So such an x has
// the weight 0, and not NaN.
#pragma once

#include <functional>
#include <optional>

#include "ir/program.h"

namespace tilewright {

struct Weight {
  Expr term;
  Expr maximum;
  /// A positive constant.
  Expr rate;

  Expr value() const;
};
std::optional<Weight> as_weight(const Expr& value);

Expr base_of(const Expr& maximum);
/// The maximum, if the value is its base.
std::optional<Expr> as_base(const Expr& value);

/// Rebuilds a term with what `rewrite` makes of each factor that it accepts. It is asked for the
/// term itself, and then for the parts of products, of roundings and of dividends. An 8-bit float
/// saturates, so its parts stay as they are.
Expr rewrite_factors(const Expr& term,
                     const std::function<std::optional<Expr>(const Expr& factor)>& rewrite);

/// For how many neighbouring terms along the sum's last iterator the factor keeps its value; 0 if
/// for all. Nothing if those are too few for it to be worth applying after them.
std::optional<int64_t> steady_run(const Expr& factor, const Block& sum);

/// The 8-bit value that this one is, but for casts to wider floats, which are exact.
std::optional<Expr> widened_byte(const Expr& value);

}  // namespace tilewright
