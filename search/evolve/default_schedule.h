// The default schedule, and the other points that are picked with no measuring. All are
// deterministic.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "search/space/design_space.h"

namespace tilewright {

class GroupPicks;

/// The default schedule's point, and then those that stand in for it.
class Picks {
 public:
  Picks(const DesignSpace& space, Rejections& rejections);
  ~Picks();

  /// Each call after the first says that the last point has failed. Nothing once none is left.
  std::optional<Decisions> next();

 private:
  std::vector<std::unique_ptr<GroupPicks>> groups_;
};

/// The point that the analytical model likes best, of a few hundred. It has not been built.
std::optional<Decisions> top_pick(const DesignSpace& space);

/// The analytical model's seconds for the best of the branches' first points, or 0. It takes
/// milliseconds.
double rough_seconds(const DesignSpace& space);

/// The analytical model's top pick, or the next best that builds; compiled. Throws ScheduleError,
/// with the count for each reason, if none does.
Candidate default_candidate(const DesignSpace& space);

/// The decisions of that candidate, for the space of one group. Throws as `default_candidate` does.
Decisions default_decisions(const DesignSpace& group);

/// A random point that builds; compiled. Throws as `default_candidate` does.
Candidate sample_candidate(const DesignSpace& space, std::uint64_t seed);

}  // namespace tilewright
