// The search at one point of a workload's sizes: the largest that its ranges allow. When the
// caller's deadline passes, it returns what it has.
#pragma once

#include <optional>
#include <vector>

#include "database/store.h"
#include "search/evolve/budget.h"
#include "search/evolve/learned_model.h"
#include "search/measure/measurer.h"

namespace tilewright {

struct Outcome {
  /// Nothing if the workload is empty, or the search was cancelled or ran out of time before any
  /// candidate was right.
  std::optional<Winner> best;
  /// For a workload with ranges: what now serves them. `best` is the last.
  std::vector<Piece> pieces;
  Ending ending = Ending::kExhausted;
  /// Of this search alone.
  int64_t ranked = 0;
  int64_t trials = 0;
  int64_t failed = 0;
  std::vector<Rejection> rejections;
};

/// What searches at other sizes have found.
struct Experience {
  LearnedModel* model = nullptr;
  /// Points to try first.
  std::vector<Decisions> warm_starts;
};

/// Searches, then races the best with the incumbent. The outcome has no best if nothing was right.
///
/// One of a range's searches is given `experience`, and only stores its trials: there is no race
/// and no best. Past its time, it still measures the candidates that are being compiled.
Outcome search_at_largest(const DesignSpace& space, Store& store, Measurer& measurer,
                          const TuneOptions& options, int threads,
                          const Experience* experience = nullptr);

}  // namespace tilewright
