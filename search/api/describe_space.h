// What `show --as space` prints. It needs no GPU, and is deterministic.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "search/space/design_space.h"

namespace tilewright {

struct SpaceDescription {
  struct Question {
    std::string name;
    /// All that were offered, after any earlier decisions.
    std::vector<std::string> options;
  };

  struct Branch {
    /// Empty if the space has no branches.
    std::string name;
    /// The decision of which that is a choice.
    std::string decision;
    std::vector<Question> decisions;
    /// The points that the rules and the analytical model accept: counted if `exact`, else
    /// estimated.
    double size = 0;
    bool exact = false;
    int64_t points_visited = 0;
    std::vector<Rejection> rejections;
    /// As DesignSpace::group. A schedule takes a point in one branch of each.
    std::string group;
  };

  std::vector<Branch> branches;
  /// For each sum of products and each group that cannot take it, why; and `missed_fusions`.
  std::vector<std::string> unmatched;
};

SpaceDescription describe_space(const DesignSpace& space);
std::string to_string(const SpaceDescription& description);

}  // namespace tilewright
