// The least time that any kernel could take, from the machine's peak rates.
#pragma once

#include <algorithm>
#include <span>

#include "database/records.h"
#include "ir/target.h"
#include "tilewright/workload.h"

namespace tilewright {

/// At the highest clock, and with the fastest instructions that the workload's types allow.
Peaks peaks_of(const Workload& workload, const Target& target);

struct Roofline {
  /// As `count_operations` counts them.
  double operations = 0;
  /// Each element of an input or an output that is used, once.
  double bytes = 0;
  Peaks peaks;

  double arithmetic_microseconds() const { return 1e6 * operations / peaks.operations_per_second; }
  double memory_microseconds() const { return 1e6 * bytes / peaks.bytes_per_second; }
  double microseconds() const { return std::max(arithmetic_microseconds(), memory_microseconds()); }
  /// "arithmetic" or "memory".
  const char* bound() const {
    return arithmetic_microseconds() > memory_microseconds() ? "arithmetic" : "memory";
  }
};

/// Takes a value for each ranged size.
Roofline roofline_of(const Workload& workload, std::span<const int64_t> sizes, Peaks peaks);

}  // namespace tilewright
