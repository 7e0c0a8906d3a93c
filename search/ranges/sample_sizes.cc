#include "search/ranges/sample_sizes.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "analysis/program_facts.h"

namespace tilewright {
namespace {

// Lags are logarithms of ratios of times. The best time that a size allows is taken to be rising
// and convex: flat while memory bounds it, and then proportional.

/// The lag that the analytical model may miss, for each logarithm of the ratio of two sample sizes.
constexpr double kWeightOfSize = 0.05;
/// The share of that lag which remains where the time seems flat, since the search at one end of
/// the gap may have missed the best kernel.
constexpr double kDoubtOfFlatness = 0.25;
/// A convex curve runs below the line between two of its points, so that line shows only a part of
/// what a search has missed.
constexpr double kWeightOfMiss = 2;
constexpr int kMostSearches = 2;

struct TimedSize {
  int64_t size = 0;
  double microseconds = 0;
};

double on_line(const TimedSize& low, const TimedSize& high, int64_t size) {
  return std::lerp(
      low.microseconds, high.microseconds,
      static_cast<double>(size - low.size) / static_cast<double>(high.size - low.size));
}

/// How far the known kernels fall behind the line between two sample sizes' times.
double lag_between(const TimedSize& low, const TimedSize& high,
                   const std::function<double(int64_t)>& foreseen) {
  constexpr int kPoints = 8;
  double squares = 0;
  for (int i = 1; i < kPoints; ++i) {
    const int64_t size = low.size + ((high.size - low.size) * i / kPoints);
    const double lag = std::log(foreseen(size) / on_line(low, high, size));
    if (std::isfinite(lag) && lag > 0) squares += lag * lag;
  }
  return std::sqrt(squares / (kPoints - 1));
}

/// What may lie unseen in a gap: more the wider it is, but less if the time hardly rises across it.
double hidden_lag(const TimedSize& low, const TimedSize& high) {
  const double by_size =
      kWeightOfSize * std::log(static_cast<double>(high.size) / static_cast<double>(low.size + 1));
  if (low.microseconds <= 0 || high.microseconds <= 0) return by_size;
  return std::clamp(std::log(high.microseconds / low.microseconds), kDoubtOfFlatness * by_size,
                    by_size);
}

}  // namespace

std::optional<int64_t> next_sample_size(const std::map<int64_t, SampleSize>& samples, int64_t least,
                                        const std::function<double(int64_t)>& foreseen) {
  // A time of 0 is not known.
  std::vector<TimedSize> points{{least - 1}};
  for (const auto& [size, sample] : samples) {
    points.push_back({size, sample.microseconds.value_or(0)});
  }
  const auto is_timed = [&](size_t i) { return i < points.size() && points[i].microseconds > 0; };

  std::optional<int64_t> next;
  double worst = 0;
  const auto offer = [&](int64_t size, double lag) {
    if (lag <= worst) return;
    worst = lag;
    next = size;
  };
  for (size_t i = 1; i < points.size(); ++i) {
    TimedSize low = points[i - 1];
    const TimedSize& high = points[i];
    const bool is_bounded = is_timed(i - 1) && is_timed(i);
    if (is_timed(i) && is_timed(i + 1) && samples.at(high.size).searches < kMostSearches) {
      double expected = points[i + 1].microseconds;
      if (is_bounded) expected = std::min(expected, on_line(low, points[i + 1], high.size));
      offer(high.size, kWeightOfMiss * std::log(high.microseconds / expected));
    }
    if (high.size - low.size <= 1) continue;
    // Below the first sample size, a convex curve stays above the line through the first two.
    if (i == 1 && is_timed(1) && is_timed(2)) low.microseconds = on_line(high, points[2], low.size);
    offer(round_size_within({low.size + 1, high.size - 1}),
          hidden_lag(low, high) + (is_bounded ? lag_between(low, high, foreseen) : 0));
  }
  return next;
}

}  // namespace tilewright
