// Verifying a kernel that has been chosen. One for a range is timed at a few round sizes, which
// leave some of its code unrun, so it is checked at further sizes too.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "search/measure/measurer.h"

namespace tilewright {

/// Those below `largest`: the least, odd ones that fill no tile, and one for each version of a
/// balanced loop that the others leave out. None for fixed sizes.
std::vector<std::vector<int64_t>> covering_sizes(const Schedule& schedule,
                                                 std::span<const int64_t> largest);

/// Checks a compiled candidate as a kernel for `workload`, and times it: as a race does, so that
/// its time can be compared with a winner's, unless it is to be `brief`. With no measurer it is
/// simulated, and gets no time; nor does an empty workload.
Measurement verify(const Candidate& candidate, const Workload& workload,
                   std::span<const int64_t> sizes, Measurer* measurer, bool brief = false);

/// Verifies it briefly at its `covering_sizes`. Gives the first failure, which names its sizes. The
/// measurer may be left prepared for any of them.
std::optional<Measurement> failure_below(const Candidate& candidate, const Workload& workload,
                                         std::span<const int64_t> largest, Measurer* measurer);

/// That failure, or else what `verify` finds at `largest`. A failure names its sizes.
Measurement verify_up_to(const Candidate& candidate, const Workload& workload,
                         std::span<const int64_t> largest, Measurer* measurer, bool brief = false);

/// A failure, with the sizes at which it happened added to its message.
Measurement located(Measurement failure, const Workload& workload, std::span<const int64_t> sizes);

}  // namespace tilewright
