// Checking and timing kernels that have already been chosen: `replay` and `bench`.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "search/search.h"

namespace tilewright {

/// Checks and times a compiled candidate as a race does, so that its time can be compared with a
/// winner's. With no measurer it is simulated, and gets no time; nor does an empty workload.
Measurement audit(const Candidate& candidate, std::span<const int64_t> sizes, Measurer* measurer);

/// The same at `largest`, after checks at its `covering_sizes`. A failure names its sizes.
Measurement audit_up_to(const Candidate& candidate, std::span<const int64_t> largest,
                        Measurer* measurer);

struct Comparison {
  /// With its time in this race, which was at its sizes.
  Piece ours;
  /// Nothing if the default schedule does not build, or is not right.
  std::optional<Timing> default_timing;
  std::string vendor;
  std::optional<Timing> vendor_timing;
  std::string no_vendor_because;
  /// Our `Timing::apart`.
  std::optional<double> apart;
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
