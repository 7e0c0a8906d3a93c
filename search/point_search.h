// The search at one point of a workload's sizes: the largest that its ranges allow. When the
// caller's deadline passes, it returns what it has.
#pragma once

#include "search/search.h"

namespace tilewright {

/// Searches, then races the best for the title. The outcome has no best if nothing was right.
Outcome search_at_largest(const DesignSpace& space, Store& store, Measurer& measurer,
                          const TuneOptions& options, int threads);

/// What searches at other sizes have found.
struct Experience {
  CostModel* model = nullptr;
  /// Points to try first.
  std::vector<Decisions> hints;
};

/// Only stores its trials: there is no race, and the outcome has no best. Past its time, it goes on
/// measuring for a while, as long as candidates are being compiled.
Outcome explore_at_largest(const DesignSpace& space, Store& store, Measurer& measurer,
                           const TuneOptions& options, int threads, const Experience& experience);

}  // namespace tilewright
