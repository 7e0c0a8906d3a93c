// Measured times of points of design spaces, as text. README.md gives the format.
#pragma once

#include <filesystem>
#include <span>

#include "search/space/design_space.h"

namespace tilewright::benchmarks {

struct Record {
  Decisions decisions;
  double microseconds = 0;
};

/// The records of one workload, from one run on one card.
struct Recording {
  Workload workload;
  /// A typical sm_90 card or the CPU that the file describes, with the bandwidth that it gives.
  Target target;
  std::vector<Record> records;
};

/// Throws InputError, with the file and the line.
std::vector<Recording> read_recordings(std::span<const std::filesystem::path> files);
std::string to_string(const Recording& recording);

/// A short name for a table's row.
std::string label_of(const Workload& workload);

/// The schedule of a record, before its postprocessors; or nothing if the rules no longer offer its
/// choices. A decision that is newer than the record takes its first option.
std::optional<Schedule> schedule_of(const DesignSpace& space, const Record& record);

}  // namespace tilewright::benchmarks
