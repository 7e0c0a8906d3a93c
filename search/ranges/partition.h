// Partitioning a range of sizes among a few kernels, by forecasts of their times.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "index/index.h"

namespace tilewright {

/// The sizes at which kernels are compared: from 1 or the range's start to its end, about 2% apart.
std::vector<int64_t> comparison_grid(Interval range);

/// One kernel's time at each size. The analytical model gives its shape, with a step wherever
/// another wave of tiles begins, and measurements give its height.
class Forecast {
 public:
  /// `analytical` is in microseconds. The kernel serves no size above `reach`.
  Forecast(std::function<double(int64_t)> analytical, int64_t reach)
      : analytical_(std::move(analytical)), reach_(reach) {}

  void learn(int64_t size, double microseconds);
  /// Infinite beyond its reach. The analytical model runs only once for each size.
  double at(int64_t size) const;

 private:
  double estimate_at(int64_t size) const;
  double correction_at(int64_t size) const;

  std::function<double(int64_t)> analytical_;
  int64_t reach_;
  mutable std::map<int64_t, double> estimates_;
  /// The logarithm of each measured time over the analytical model's.
  std::map<int64_t, double> corrections_;
};

/// The sizes that one kernel serves.
struct ServedIntervals {
  /// A position among the forecasts.
  size_t kernel = 0;
  /// In order.
  std::vector<Interval> serves;
};

/// Picks up to `most` kernels, so that at no size they are far behind the best of all, and gives
/// each size to one of them. The intervals are in the order of their last sizes. Some kernel must
/// reach the end of the range.
std::vector<ServedIntervals> partition(Interval range,
                                       const std::vector<const Forecast*>& forecasts, size_t most);

}  // namespace tilewright
