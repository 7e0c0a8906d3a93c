// The command `report`: what it finds in the records, and its charts and its page.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/html.h"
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

/// What it says of one workload on one card.
struct Findings {
  /// Its place in the report, from 1.
  size_t number = 0;
  Subject subject;
  Workload workload;
  Label label;
  Peaks peaks;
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

// ---- charts.cc: SVG, whose colours come from the page's style sheet ----

/// Each trial's time, and the best so far. Empty if no trial has a time.
Html progress_chart(const Findings& findings);

/// Workloads of one card under its roofs. Empty if none has both a time and a roofline.
Html roofline_chart(std::span<const Findings* const> on_one_card);

// ---- page.cc ----

/// The report on a database of that name. It has no script, and loads nothing.
Html report_page(std::string_view name, std::span<const Findings> all);

}  // namespace tilewright::cli
