#include "search/ranges/dispatch_table.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "runtime/arguments.h"
#include "search/measure/verify.h"
#include "search/records/binaries.h"
#include "support/log.h"
#include "support/map_to_vector.h"
#include "support/parallel.h"

namespace tilewright {
namespace {

/// The caller must provide the largest workspace. So a kernel whose workspace grows with the sizes
/// serves only up to this many times the size at which it was found.
constexpr int64_t kReachWithWorkspace = 3;
/// A probe times the kernels whose forecast is within this factor of the best time.
constexpr double kWorthProbing = 1.35;
/// With less than this for each piece before the deadline, pieces are timed briefly.
constexpr Seconds kTimeToRacePiece{0.8};

/// Intervals that do not overlap, in order, with those that touch made one.
std::vector<Interval> united(std::vector<Interval> some, const std::vector<Interval>& others) {
  some.insert(some.end(), others.begin(), others.end());
  std::ranges::sort(some, {}, &Interval::min);
  std::vector<Interval> all;
  for (const Interval& next : some) {
    if (!all.empty() && all.back().max + 1 == next.min) {
      all.back().max = next.max;
    } else {
      all.push_back(next);
    }
  }
  return all;
}

}  // namespace

size_t leading_axis(const Workload& workload) {
  const std::vector<Interval> ranges = ranges_of(workload);
  const auto ratio = [](const Interval& range) {
    return static_cast<double>(range.max + 1) / static_cast<double>(range.min + 1);
  };
  return std::ranges::max_element(ranges, {}, ratio) - ranges.begin();
}

Candidate lowered_up_to(const DesignSpace& space, const Trace& trace, size_t axis, int64_t reach) {
  return space.lower(replay(trace, up_to(space.workload, axis, reach), space.target));
}

bool widen(const DesignSpace& space, const Trace& trace, size_t axis, int64_t home,
           const std::function<void(Candidate, int64_t reach)>& take) {
  const int64_t last = ranges_of(space.workload).at(axis).max;
  const int64_t nearby = std::min(last, kReachWithWorkspace * home);
  for (const int64_t reach : std::set<int64_t, std::greater<>>{last, nearby, home}) {
    try {
      Candidate candidate = lowered_up_to(space, trace, axis, reach);
      const int64_t bytes = workspace_bytes(candidate.plan);
      if (reach > nearby && bytes > 0 &&
          bytes > workspace_bytes(lowered_up_to(space, trace, axis, home).plan)) {
        continue;
      }
      take(std::move(candidate), reach);
      return true;
    } catch (const Error& error) {
      log(LogLevel::kDebug, "a kernel for {} does not build up to {}: {}", home, reach,
          error.what());
    }
  }
  return false;
}

Forecast forecast_of(const DesignSpace& space, const Schedule& schedule, std::vector<int64_t> sizes,
                     size_t axis, int64_t reach) {
  Forecast forecast(
      [&space, schedule, sizes = std::move(sizes), axis](int64_t size) mutable {
        sizes[axis] = size;
        return 1e6 * space.estimate(schedule, sizes).seconds;
      },
      reach);
  // Now, while there are many threads for the analytical model.
  for (const int64_t size : comparison_grid(ranges_of(space.workload).at(axis))) forecast.at(size);
  return forecast;
}

DispatchTable::DispatchTable(const DesignSpace& space, size_t axis, Store& store,
                             Measurer& measurer, Rejections& rejections)
    : space_(&space),
      axis_(axis),
      range_(ranges_of(space.workload).at(axis)),
      store_(&store),
      measurer_(&measurer),
      rejections_(&rejections) {}

std::vector<int64_t> DispatchTable::sizes_at(int64_t size) const {
  std::vector<int64_t> sizes = largest_sizes(impl_of(space_->workload).program);
  sizes[axis_] = size;
  return sizes;
}

std::optional<DispatchTable::Contender> DispatchTable::widened(const Trial& trial) const {
  const int64_t home = sizes_of(trial).at(axis_);
  std::optional<Contender> contender;
  const auto take = [&](Candidate candidate, int64_t reach) {
    space_->compile(candidate);
    refuse_if_slow(candidate.binary);
    Forecast forecast = forecast_of(*space_, candidate.schedule, sizes_at(home), axis_, reach);
    forecast.learn(home, trial.time.value().microseconds);
    contender = Contender{trial, std::move(candidate), reach, std::move(forecast)};
  };
  try {
    widen(*space_, parse_trace(trial.trace).steps, axis_, home, take);
  } catch (const Error& error) {
    log(LogLevel::kDebug, "a stored trace cannot be read: {}", error.what());
  }
  return contender;
}

std::set<TrialId> DispatchTable::enlist(const std::vector<Trial>& trials, int threads) {
  std::vector<std::optional<Contender>> built(trials.size());
  std::mutex mutex;
  std::set<TrialId> missed;
  for (const Trial& trial : trials) missed.insert(trial.id);
  finishes(Deadline::current(), [&] {
    in_parallel(trials.size(), threads, [&](size_t turn) {
      const size_t i = trials.size() - 1 - turn;
      built[i] = widened(trials[i]);
      const std::scoped_lock lock(mutex);
      missed.erase(trials[i].id);
    });
  });
  for (std::optional<Contender>& contender : built) {
    if (!contender) continue;
    const auto is_twin = [&](const Contender& other) {
      return other.reach == contender->reach &&
             other.candidate.source == contender->candidate.source;
    };
    if (std::ranges::none_of(contenders_, is_twin)) contenders_.push_back(std::move(*contender));
  }
  return missed;
}

std::vector<ServedIntervals> DispatchTable::served_intervals() const {
  if (std::ranges::count(contenders_, range_.max, &Contender::reach) == 0) return {};
  const auto forecasts = map_to_vector(contenders_, [](const auto& one) { return &one.forecast; });
  return partition(range_, forecasts, kMostPieces);
}

// The middle of the widest stretch that one kernel would serve, and in which nothing was probed.
std::optional<int64_t> DispatchTable::least_known_size() const {
  const auto place = [&](int64_t size) {
    const auto value = static_cast<double>(size);
    const auto last = static_cast<double>(range_.max + 1);
    return (value / last) + (std::log(value) / std::log(last));
  };
  std::optional<int64_t> best;
  double widest = 0;
  for (const ServedIntervals& served : served_intervals()) {
    for (const Interval& sizes : served.serves) {
      std::vector<int64_t> ends{std::max<int64_t>(sizes.min, 1) - 1};
      ends.insert(ends.end(), probed_.lower_bound(sizes.min), probed_.upper_bound(sizes.max));
      ends.push_back(sizes.max + 1);
      // A kernel that was never seen to win in an interval may not win there at all.
      const double doubt = ends.size() == 2 ? 4 : 1;
      for (size_t i = 1; i < ends.size(); ++i) {
        const double width = doubt * (place(ends[i]) - place(ends[i - 1] + 1));
        if (width <= widest) continue;
        widest = width;
        best = round_size_within({ends[i - 1] + 1, ends[i] - 1});
      }
    }
  }
  return best;
}

bool DispatchTable::probe() {
  const std::optional<int64_t> size = least_known_size();
  if (!size) return false;
  probed_.insert(*size);
  measurer_->prepare(space_->workload, sizes_at(*size));
  std::ranges::stable_sort(contenders_, {},
                           [&](const Contender& c) { return c.forecast.at(*size); });

  const double expected = contenders_.front().forecast.at(*size);
  std::optional<double> best;
  for (auto contender = contenders_.begin(); contender != contenders_.end();) {
    const double forecast = contender->forecast.at(*size);
    if (forecast > kWorthProbing * std::max(expected, best.value_or(0))) break;
    const Measurement measured = measurer_->measure_again(contender->candidate, best);
    if (!measured.timing) {
      disqualify(*contender, located(measured, space_->workload, sizes_at(*size)));
      contender = contenders_.erase(contender);
      continue;
    }
    const double microseconds = measured.timing->microseconds;
    log(LogLevel::kDebug, "probe at {}: {:.2f} us (forecast {:.2f}): {}", *size, microseconds,
        forecast, to_string(decisions_of(contender->trial)));
    contender->forecast.learn(*size, microseconds);
    best = std::min(best.value_or(microseconds), microseconds);
    ++contender;
  }
  return true;
}

std::vector<Piece> DispatchTable::settle() {
  const std::vector<ServedIntervals> all = served_intervals();
  for (size_t count = all.size(); count > 0; --count) {
    const auto& [kernel, serves] = all[count - 1];
    Contender& contender = contenders_[kernel];
    if (contender.checked_up_to == serves.back().max) continue;
    const Seconds left = Deadline::current().left().value_or(Seconds::max());
    const Measurement measured = verify_up_to(contender.candidate, space_->workload,
                                              sizes_at(serves.back().max), measurer_, /*brief=*/
                                              left < kTimeToRacePiece * static_cast<double>(count));
    if (!measured.timing) {
      disqualify(contender, measured);
      contenders_.erase(contenders_.begin() + static_cast<std::ptrdiff_t>(kernel));
      return settle();
    }
    keep_binary(*space_, *store_, contender.candidate);
    contender.checked_up_to = serves.back().max;
    contender.time = *measured.timing;
  }
  return checked_pieces();
}

std::vector<Piece> DispatchTable::checked_pieces() const {
  std::vector<Piece> pieces;
  std::vector<Interval> unserved;
  for (const auto& [kernel, serves] : served_intervals()) {
    const Contender& contender = contenders_[kernel];
    if (contender.checked_up_to != serves.back().max) {
      unserved.insert(unserved.end(), serves.begin(), serves.end());
      continue;
    }
    pieces.push_back({contender.trial, axis_, serves, contender.reach,
                      source_hash(contender.candidate), sizes_at(serves.back().max),
                      contender.time});
  }
  if (pieces.empty() || pieces.back().serves.back().max != range_.max) return {};
  pieces.back().serves = united(std::move(unserved), pieces.back().serves);
  return pieces;
}

void DispatchTable::disqualify(const Contender& contender, const Measurement& failure) {
  disqualify_trial(contender.trial, failure, *store_, *rejections_);
  ++failed_;
}

}  // namespace tilewright
