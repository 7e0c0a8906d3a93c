// The same computation over other ranges of its sizes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "index/index.h"
#include "tilewright/workload.h"

namespace tilewright {

/// One for each ranged size, in declared order.
std::vector<Interval> ranges_of(const Workload& workload);

/// `1..4096`, or `64`.
std::string range_text(Interval range);

/// The workload with other `ranges`. A size that is left one value becomes fixed. Throws
/// InputError.
Workload with_ranges(const Workload& workload, std::span<const Interval> ranges);

/// The workload with the ranged size at `axis` ending no later than `last`. It stays a range, of
/// two values if need be, so a kernel for the result takes the same sizes.
Workload up_to(const Workload& workload, size_t axis, int64_t last);

/// If `part` computes what `whole` does at some of its sizes: the values of each of `whole`'s.
std::optional<std::vector<Interval>> ranges_within(const Workload& part, const Workload& whole);

}  // namespace tilewright
