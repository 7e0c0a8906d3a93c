#include "search/ranges/partition.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/bisect.h"
#include "support/error.h"

namespace tilewright {
namespace {

constexpr double kGridRatio = 1.02;
constexpr int kMostGridPoints = 500;
/// A kernel takes over only if it needs less than this share of the time: the rest is noise.
constexpr double kWorthSwitching = 0.98;
/// Stands for the lag at a size that no chosen kernel reaches.
constexpr double kUnservedLag = 1e3;
constexpr double kShortestTime = 1e-3;

double real(int64_t size) { return static_cast<double>(size); }

/// Chooses kernels by how far the best of them lags behind the best of all, over the grid.
class Selection {
 public:
  Selection(const std::vector<int64_t>& grid, const std::vector<const Forecast*>& forecasts)
      : lags_(forecasts.size()) {
    for (size_t i = 0; i < grid.size(); ++i) {
      // Callers' sizes may be spread evenly, or by their logarithm, so both count alike.
      const double width = real(i == 0 ? 1 : grid[i] - grid[i - 1]);
      weights_.push_back((width / real(grid.back() - grid.front() + 1)) +
                         (std::log1p(width / real(grid[i])) /
                          std::log(real(grid.back() + 1) / real(grid.front()))));
      double best = std::numeric_limits<double>::infinity();
      for (const Forecast* forecast : forecasts) best = std::min(best, forecast->at(grid[i]));
      for (size_t kernel = 0; kernel < forecasts.size(); ++kernel) {
        lags_[kernel].push_back(std::clamp(
            (forecasts[kernel]->at(grid[i]) * kWorthSwitching / best) - 1, 0.0, kUnservedLag));
      }
    }
  }

  /// Adds the most useful kernel while any is of use, and after each tries to exchange the others.
  std::vector<size_t> choose(size_t most) const {
    std::vector<size_t> chosen;
    while (chosen.size() < most && loss(chosen) > 0) {
      chosen.push_back(chosen.empty() ? 0 : chosen.back());
      improve(chosen, chosen.size() - 1);
      for (bool has_improved = true; has_improved;) {
        has_improved = false;
        for (size_t place = 0; place < chosen.size(); ++place)
          has_improved |= improve(chosen, place);
      }
    }
    return chosen;
  }

 private:
  /// The cube makes one size that lags by a fifth as bad as eight that lag by a tenth.
  double loss(const std::vector<size_t>& chosen) const {
    double sum = 0;
    for (size_t i = 0; i < weights_.size(); ++i) {
      double lag = kUnservedLag;
      for (const size_t kernel : chosen) lag = std::min(lag, lags_[kernel][i]);
      sum += weights_[i] * lag * lag * lag;
    }
    return sum;
  }

  /// Puts the best kernel in one place. Returns whether that is another.
  bool improve(std::vector<size_t>& chosen, size_t place) const {
    const size_t before = chosen[place];
    std::pair best{loss(chosen), before};
    for (chosen[place] = 0; chosen[place] < lags_.size(); ++chosen[place]) {
      if (const double value = loss(chosen); value < best.first) best = {value, chosen[place]};
    }
    chosen[place] = best.second;
    return best.second != before;
  }

  std::vector<double> weights_;
  /// For each kernel and point of the grid, as a fraction of the best time there.
  std::vector<std::vector<double>> lags_;
};

void grant(std::vector<ServedIntervals>& served_intervals, size_t kernel, Interval sizes) {
  auto owner = std::ranges::find(served_intervals, kernel, &ServedIntervals::kernel);
  if (owner == served_intervals.end()) owner = served_intervals.insert(owner, {kernel});
  owner->serves.push_back(sizes);
  std::rotate(owner, owner + 1, served_intervals.end());
}

}  // namespace

std::vector<int64_t> comparison_grid(Interval range) {
  std::vector<int64_t> grid{std::max<int64_t>(range.min, 1)};
  const double ratio =
      std::max(kGridRatio, std::pow(real(range.max) / real(grid[0]), 1.0 / kMostGridPoints));
  while (grid.back() < range.max) {
    const auto next = static_cast<int64_t>(real(grid.back()) * ratio);
    grid.push_back(std::clamp(next, grid.back() + 1, range.max));
  }
  return grid;
}

void Forecast::learn(int64_t size, double microseconds) {
  corrections_[size] = std::log(std::max(microseconds, kShortestTime) / estimate_at(size));
}

double Forecast::at(int64_t size) const {
  if (size > reach_) return std::numeric_limits<double>::infinity();
  return estimate_at(size) * std::exp(correction_at(size));
}

double Forecast::estimate_at(int64_t size) const {
  auto known = estimates_.find(size);
  if (known == estimates_.end()) {
    known = estimates_.emplace(size, std::max(analytical_(size), kShortestTime)).first;
  }
  return known->second;
}

double Forecast::correction_at(int64_t size) const {
  if (corrections_.empty()) return 0;
  const auto above = corrections_.lower_bound(size);
  if (above == corrections_.begin()) return above->second;
  const auto below = std::prev(above);
  if (above == corrections_.end()) return below->second;
  return std::lerp(below->second, above->second,
                   std::log(real(size) / real(below->first)) /
                       std::log(real(above->first) / real(below->first)));
}

std::vector<ServedIntervals> partition(Interval range,
                                       const std::vector<const Forecast*>& forecasts, size_t most) {
  ensure(std::ranges::any_of(forecasts,
                             [&](const Forecast* f) { return std::isfinite(f->at(range.max)); }),
         "some kernel reaches the end of the range");
  const std::vector<int64_t> grid = comparison_grid(range);
  const std::vector<size_t> chosen = Selection(grid, forecasts).choose(most);
  const auto fastest_at = [&](int64_t size) {
    return std::ranges::min(chosen, {}, [&](size_t kernel) { return forecasts[kernel]->at(size); });
  };

  std::vector<ServedIntervals> served_intervals;
  size_t incumbent = fastest_at(grid.front());
  int64_t held_since = range.min;
  for (size_t i = 1; i < grid.size(); ++i) {
    const size_t rival = fastest_at(grid[i]);
    const auto takes_over = [&](int64_t size) {
      return forecasts[rival]->at(size) < kWorthSwitching * forecasts[incumbent]->at(size);
    };
    if (!takes_over(grid[i])) continue;
    // A step lies between two points of the grid, and must be met exactly.
    const int64_t boundary = first_where(grid[i - 1] + 1, grid[i], takes_over);
    grant(served_intervals, incumbent, {held_since, boundary - 1});
    incumbent = rival;
    held_since = boundary;
  }
  grant(served_intervals, incumbent, {held_since, range.max});
  return served_intervals;
}

}  // namespace tilewright
