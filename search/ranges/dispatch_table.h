// A range's dispatch table: which kernel serves which sizes. Each of its kernels is a Piece.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "search/ranges/partition.h"
#include "search/records/queries.h"

namespace tilewright {

/// A range is served by no more kernels than this.
inline constexpr size_t kMostPieces = 8;

/// The ranged size that a table divides: the one that spans the widest ratio.
size_t leading_axis(const Workload& workload);

/// Replays a trace on the workload with the size at `axis` ending at `reach`, and lowers it.
Candidate lowered_up_to(const DesignSpace& space, const Trace& trace, size_t axis, int64_t reach);

/// Lowers a trace that was found at the size `home` for as much of the range as it may serve, and
/// passes that to `take`. If either throws Error, it tries less. False if even `home` fails.
bool widen(const DesignSpace& space, const Trace& trace, size_t axis, int64_t home,
           const std::function<void(Candidate, int64_t reach)>& take);

/// By the analytical model alone, with the other sizes as in `sizes`. `space` must outlive it.
Forecast forecast_of(const DesignSpace& space, const Schedule& schedule, std::vector<int64_t> sizes,
                     size_t axis, int64_t reach);

/// Kernels that were each found at one size, competing to serve the whole range.
class DispatchTable {
 public:
  /// The range is cut along the ranged size at `axis`; any others stay at their maxima.
  DispatchTable(const DesignSpace& space, size_t axis, Store& store, Measurer& measurer,
                Rejections& rejections);

  /// Rebuilds right trials for as much of the range as each can serve, on so many threads. Nothing
  /// is measured yet. Returns those for which the deadline left no time; the last are built first.
  std::set<TrialId> enlist(const std::vector<Trial>& trials, int threads);

  /// Times the kernels that matter at the size where the forecasts are least sure. False if there
  /// is none left.
  bool probe();

  /// Partitions the range, checks each piece up to its largest size, and times it there. Empty if
  /// no right kernel reaches the end of the range.
  std::vector<Piece> settle();
  /// What an interrupted `settle` has checked. The piece that has passed for the whole range takes
  /// the sizes of those that were not reached. Empty if that one has not.
  std::vector<Piece> checked_pieces() const;

  /// The kernels that were right where they were found, and failed at another size.
  int64_t failed() const { return failed_; }

 private:
  struct Contender {
    Trial trial;
    Candidate candidate;
    int64_t reach = 0;
    Forecast forecast;
    /// The size up to which it has been checked, and its time there.
    std::optional<int64_t> checked_up_to;
    Timing time;
  };

  std::optional<Contender> widened(const Trial& trial) const;
  std::vector<ServedIntervals> served_intervals() const;
  std::optional<int64_t> least_known_size() const;
  std::vector<int64_t> sizes_at(int64_t size) const;
  void disqualify(const Contender& contender, const Measurement& failure);

  const DesignSpace* space_;
  size_t axis_;
  Interval range_;
  Store* store_;
  Measurer* measurer_;
  Rejections* rejections_;

  std::vector<Contender> contenders_;
  std::set<int64_t> probed_;
  int64_t failed_ = 0;
};

}  // namespace tilewright
