#pragma once

#include <string>

#include "database/store.h"
#include "search/space.h"
#include "tilewright/kernel.h"

namespace tilewright {

struct Loaded {
  /// Compiled.
  Candidate candidate;
  Origin origin{};
  /// The card on which it was tuned, if it was.
  std::string card;
};

/// This card's best; else the best of its architecture that is valid here; else the default.
Loaded load_best(const DesignSpace& space, const Store& store);

}  // namespace tilewright
