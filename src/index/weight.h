#pragma once

#include "index/index.h"

namespace tilewright {

/// The terms of an index as it is written out, with those of the sums within them. A sum is shared
/// in memory, so a chain of divisions can double this at each link, and with it the time of all
/// that follows.
inline int64_t weight_of(const Index& index) {
  int64_t weight = std::ssize(index.terms());
  for (const Term& term : index.terms()) {
    if (const Index* sum = term.sum()) weight += weight_of(*sum);
    if (const Lookup* lookup = term.lookup()) {
      for (const Index& inner : lookup->indices) weight += weight_of(inner);
    }
  }
  return weight;
}

/// Dividing a heavier index throws InputError, as an overflow does.
inline constexpr int64_t kMaxDividendWeight = 2048;

}  // namespace tilewright
