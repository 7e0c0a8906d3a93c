// A workload's kernels with no search: the default schedule, or for a range, the default schedules
// of a few sample sizes in a dispatch table that the analytical model cuts.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "database/records.h"
#include "search/evolve/budget.h"
#include "search/evolve/default_schedule.h"
#include "search/ranges/partition.h"

namespace tilewright {

class DefaultTable {
 public:
  /// A compiled kernel, which is yet to be checked. It is built up to the largest size that it
  /// serves.
  struct Entry {
    Candidate candidate;
    /// Empty if all sizes are fixed.
    std::vector<Interval> serves;
    /// The largest sizes that it serves.
    std::vector<int64_t> sizes;
    size_t sample = 0;
  };

  /// One of the samples is at `sizes`. The arguments must outlive the table.
  DefaultTable(const DesignSpace& space, const std::vector<int64_t>& sizes,
               CompileLimit& compile_limit, Rejections& rejections);

  /// The ranged size that picks an entry.
  size_t axis() const { return axis_; }
  /// In the order of their largest sizes. Throws ScheduleError if nothing valid is left.
  std::vector<Entry> build(int threads);
  /// Has the next `build` take another pick in place of one that has failed its check.
  void reject(const Entry& entry) { samples_.at(entry.sample).trace.reset(); }

 private:
  struct Sample {
    Sample(DesignSpace own, Rejections& rejections)
        : space(std::move(own)), picks(space, rejections) {}

    DesignSpace space;
    Picks picks;
    int picks_taken = 0;
    /// Those of the current pick, if there is one.
    std::optional<Trace> trace;
    std::optional<Forecast> forecast;
    /// What it was last compiled as, and up to which size.
    std::optional<Candidate> candidate;
    int64_t reach = 0;
  };

  Candidate build_fixed();
  void pick(Sample& sample) const;
  /// If that fails, the sample loses its pick.
  void compile_up_to(Sample& sample, int64_t reach) const;

  const DesignSpace* space_;
  CompileLimit* compile_limit_;
  Rejections* rejections_;
  size_t axis_ = 0;
  /// The sizes at which picks are compared, but for the one at the axis.
  std::vector<int64_t> sizes_;
  /// The first is at the workload's largest sizes.
  std::deque<Sample> samples_;
};

/// The space with every range ending at its value in `sizes`.
DesignSpace narrowed_to(DesignSpace space, std::span<const int64_t> sizes);

/// Adds a piece to a table, whose others lose the one interval that it serves.
std::vector<Piece> with_piece(std::vector<Piece> pieces, Piece piece);

}  // namespace tilewright
