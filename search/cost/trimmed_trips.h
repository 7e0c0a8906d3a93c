// How many iterations a trimmed loop runs, in the tiles of a kernel.
#pragma once

#include <functional>
#include <vector>

#include "analysis/resources.h"

namespace tilewright {

struct TrimmedTrips {
  double mean = 0;
  /// The trips of the worker that has most, over what its tiles would have at the mean.
  double imbalance = 1;
};

/// From a sample of the workers, each with the tiles that the tile scheduler gives it.
TrimmedTrips trimmed_trips(const Resources& resources, const Loop& loop, double workers,
                           const std::function<int64_t(const Var&)>& size_of,
                           const std::vector<Var>& sizes);

}  // namespace tilewright
