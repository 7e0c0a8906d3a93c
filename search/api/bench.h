// `bench`: racing a workload's kernels with the default schedule and the vendor's library.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "search/api/search.h"

namespace tilewright {

struct Comparison {
  /// With its time in this race, which was at its sizes.
  Piece ours;
  /// Nothing if the default schedule does not build, or is not right.
  std::optional<Timing> default_timing;
  std::string vendor;
  std::optional<Timing> vendor_timing;
  std::string no_vendor_because;
};

/// Calls `tune` unless the database has a schedule for this card, then races each piece with the
/// default schedule and the vendor's library, whose times it stores. Gives nothing if the workload
/// is empty, or the search was cancelled. Throws ScheduleError if nothing is valid, or ours is not
/// right.
std::vector<Comparison> bench(const DesignSpace& space, Store& store, Measurer& measurer,
                              const std::function<Outcome()>& tune);

/// Submits a compiled candidate, and races it likewise, even if it is no winner.
std::vector<Comparison> bench_candidate(const DesignSpace& space, Store& store, Measurer& measurer,
                                        const Candidate& candidate);

}  // namespace tilewright
