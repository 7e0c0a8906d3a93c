#include "search/cost/trimmed_trips.h"
#include "analysis/lookups.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace tilewright {
namespace {

constexpr int64_t kSampledWorkers = 24;
constexpr int64_t kSampledTiles = 32;

/// Each condition bounds the index from one side, so two of its values give that bound.
double trips_in_tile(const Loop& loop, int64_t extent,
                     const std::function<int64_t(const Var&)>& value_of) {
  int64_t begin = 0;
  int64_t end = extent;
  for (const Index& bound : loop.guard.conditions()) {
    const Index condition = at_full_lengths(bound);
    const auto at = [&](int64_t index) {
      return evaluate(condition,
                      [&](const Var& var) { return var == loop.var ? index : value_of(var); });
    };
    const int64_t step = at(1) - at(0);
    if (step > 0) begin = std::max(begin, ceil_div(-at(0), step));
    if (step < 0) end = std::min(end, floor_div(at(0), -step) + 1);
  }
  return static_cast<double>(std::max<int64_t>(end - begin, 0));
}

}  // namespace

TrimmedTrips trimmed_trips(const Resources& resources, const Loop& loop, double workers,
                           const std::function<int64_t(const Var&)>& size_of,
                           const std::vector<Var>& sizes) {
  const bool is_paired = resources.distribution && resources.distribution->is_paired;
  int64_t tiles = 1;
  for (const LoopPtr& outer : resources.grid_loops) tiles *= evaluate(outer->extent, size_of);
  const auto trips_at = [&](int64_t tile) {
    std::map<int64_t, int64_t> values;
    for (const Var& size : sizes) values[size.id()] = size_of(size);
    for (const LoopPtr& outer : std::views::reverse(resources.grid_loops)) {
      const int64_t extent = evaluate(outer->extent, size_of);
      const int64_t place = tile % extent;
      const bool is_folded = is_paired && outer == resources.grid_loops.back();
      const int64_t folded = place % 2 == 0 ? extent - 1 - (place / 2) : place / 2;
      values[outer->var.id()] = is_folded ? folded : place;
      tile /= extent;
    }
    return trips_in_tile(loop, evaluate(loop.extent, size_of),
                         [&](const Var& var) { return values[var.id()]; });
  };

  const int64_t count = std::llround(workers);
  const int64_t run = is_paired ? 2 : 1;
  const int64_t waves = ceil_div(tiles, count);
  double total = 0;
  double sampled = 0;
  double longest = 0;
  for (int64_t i = 0; i < std::min(count, kSampledWorkers); ++i) {
    const int64_t worker = i * count / std::min(count, kSampledWorkers);
    double own = 0;
    int64_t taken = 0;
    for (; taken < kSampledTiles; ++taken) {
      const int64_t tile = (((taken / run * count) + worker) * run) + (taken % run);
      if (tile >= tiles) break;
      own += trips_at(tile);
    }
    total += own;
    sampled += static_cast<double>(taken);
    const bool is_cut = taken == kSampledTiles;
    longest = std::max(longest, own / static_cast<double>(is_cut ? kSampledTiles : waves));
  }
  const double mean = sampled > 0 ? total / sampled : 0;
  return {mean, mean > 0 ? longest / mean : 1};
}

}  // namespace tilewright
