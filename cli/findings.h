// What a report says of one workload on one card, worked out from its records.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "database/store.h"
#include "search/cost/roofline.h"

namespace tilewright::cli {

/// One of the kernels that serve a workload, beside its baselines at the largest sizes it serves.
struct Showing {
  Piece piece;
  /// From its latest race with a baseline, if it has had one; else its stored time.
  double microseconds = 0;
  std::optional<Baseline> by_default;
  std::optional<Baseline> vendor;
  std::optional<Roofline> roofline;

  /// How many times as long as ours a baseline takes.
  std::optional<double> speedup_over(const std::optional<Baseline>& baseline) const;
  std::optional<double> roofline_share() const;
};

struct Attempt {
  /// As Trial::sizes.
  std::string sizes;
  /// Nothing if it failed.
  std::optional<double> microseconds;
};

struct Findings {
  /// Its place in the report, from 1.
  size_t number = 0;
  Subject subject;
  Workload workload;
  /// One for each piece of a range, else one; none if no trial was right.
  std::vector<Showing> showings;
  /// The trials, in the order in which they finished.
  std::vector<Attempt> attempts;
  TrialCounts counts;
  /// Over all its searches.
  double seconds = 0;
  int64_t ranked = 0;
  std::vector<Rejection> rejections;
};

Findings findings_of(const Store& store, const Subject& subject, size_t number);

}  // namespace tilewright::cli
