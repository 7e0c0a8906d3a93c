// The bounds of a loop whose guard skips iterations at its ends, as `trim` leaves it.
#pragma once

#include <vector>

#include "lower/nest.h"
#include "lower/symbols.h"

namespace tilewright::lowering {

/// A loop runs from the greatest of its `begins` to the least of its `ends`.
struct LoopBounds {
  std::vector<Index> begins;
  std::vector<Index> ends;
  /// The conditions that are the same for all iterations.
  Guard steady;

  /// Holds if any iteration runs.
  Guard runs() const;
  kir::Expr begin(Symbols& symbols) const;
  kir::Expr end(Symbols& symbols) const;
};

/// Takes the guard off a loop's body, and returns the bounds that say the same. Refuses a guard
/// that is not linear in the loop's index.
LoopBounds take_bounds(Node& loop);

}  // namespace tilewright::lowering
