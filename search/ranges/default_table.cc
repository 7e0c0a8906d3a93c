#include "search/ranges/default_table.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "runtime/arguments.h"
#include "search/evolve/proposer.h"
#include "search/ranges/dispatch_table.h"
#include "support/parallel.h"

namespace tilewright {
namespace {

constexpr size_t kDefaultSamples = 4;
/// No sample is added that lies within this factor of another.
constexpr double kClosestSamples = 3;
/// Up to this size, one row of tiles serves all, and so one sample.
constexpr int64_t kSmallSample = 16;
/// A sample that the range can do without gives up after so many picks.
constexpr int kPicksOfLesserSample = 8;
/// A pick for small sizes, as one that splits a sum, may need a huge workspace once the sizes that
/// no table divides are at their maxima. It may have this much, or so many times its own.
constexpr int64_t kHarmlessWorkspace = int64_t{64} << 20;
constexpr int64_t kLargestWorkspaceGrowth = 4;

/// The size in hand and the last; then a small one, and the middles of the widest gaps.
std::set<int64_t> default_samples(Interval range, int64_t size) {
  const auto ratio = [](int64_t low, int64_t high) {
    return static_cast<double>(high) / static_cast<double>(low);
  };
  std::set samples{size, range.max};
  const int64_t small = std::max(range.min + 1, kSmallSample);
  if (ratio(small, size) >= kClosestSamples) samples.insert(small);
  while (samples.size() < kDefaultSamples) {
    Interval widest{1, 1};
    for (auto low = samples.begin(), high = std::next(low); high != samples.end(); low = high++) {
      if (ratio(*low, *high) > ratio(widest.min, widest.max)) widest = {*low, *high};
    }
    const double step = std::sqrt(ratio(widest.min, widest.max));
    if (step < kClosestSamples) break;
    samples.insert(std::llround(step * static_cast<double>(widest.min)));
  }
  return samples;
}

std::vector<int64_t> last_sizes(const DesignSpace& space) {
  return largest_sizes(impl_of(space.workload).program);
}

}  // namespace

DefaultTable::DefaultTable(const DesignSpace& space, const std::vector<int64_t>& sizes,
                           CompileLimit& compile_limit, Rejections& rejections)
    : space_(&space), compile_limit_(&compile_limit), rejections_(&rejections) {
  samples_.emplace_back(space, rejections);
  if (sizes.empty()) return;
  axis_ = leading_axis(space.workload);
  sizes_ = last_sizes(narrowed_to(space, sizes));
  const Interval range = ranges_of(space.workload)[axis_];
  for (const int64_t size : default_samples(range, sizes_[axis_])) {
    std::vector<int64_t> sample = sizes_;
    sample[axis_] = size;
    if (sample == last_sizes(space) || (size == range.max && sample != sizes_)) continue;
    samples_.emplace_back(narrowed_to(space, sample), rejections);
  }
}

Candidate DefaultTable::build_fixed() {
  while (const std::optional<Decisions> decisions = samples_.front().picks.next()) {
    std::optional<Candidate> candidate = try_lower(*space_, *decisions, *rejections_);
    if (candidate && compiles_in_time(*space_, *candidate, *compile_limit_, *rejections_))
      return std::move(*candidate);
  }
  refuse_as_nothing_valid(*space_, rejections_->counted());
}

void DefaultTable::pick(Sample& sample) const {
  const bool is_needed = &sample == &samples_.front();
  const int64_t home = last_sizes(sample.space)[axis_];
  while (!sample.trace && (is_needed || sample.picks_taken++ < kPicksOfLesserSample)) {
    const std::optional<Decisions> decisions = sample.picks.next();
    if (!decisions) return;
    const std::optional<Candidate> own = try_lower(sample.space, *decisions, *rejections_);
    if (!own) continue;
    const Trace& trace = state_of(own->schedule).trace;
    const int64_t allowed =
        std::max(kHarmlessWorkspace, kLargestWorkspaceGrowth * workspace_bytes(own->plan));
    widen(*space_, trace, axis_, home, [&](const Candidate& wide, int64_t reach) {
      if (workspace_bytes(wide.plan) > allowed) refuse("its workspace grows too large");
      sample.forecast = forecast_of(*space_, wide.schedule, sizes_, axis_, reach);
      sample.trace = trace;
      sample.candidate.reset();
    });
  }
}

void DefaultTable::compile_up_to(Sample& sample, int64_t reach) const {
  if (sample.candidate && sample.reach == reach) return;
  try {
    sample.candidate = lowered_up_to(*space_, sample.trace.value(), axis_, reach);
    sample.reach = reach;
    if (compiles_in_time(*space_, *sample.candidate, *compile_limit_, *rejections_)) return;
  } catch (const ScheduleError& error) {
    rejections_->add(error.what());
  }
  sample.trace.reset();
}

std::vector<DefaultTable::Entry> DefaultTable::build(int threads) {
  if (sizes_.empty()) return {{build_fixed()}};
  while (true) {
    in_parallel(samples_.size(), threads, [this](size_t i) { pick(samples_[i]); });
    if (!samples_.front().trace) refuse_as_nothing_valid(*space_, rejections_->counted());
    std::vector<size_t> picked;
    std::vector<const Forecast*> forecasts;
    for (size_t i = 0; i < samples_.size(); ++i) {
      if (!samples_[i].trace) continue;
      picked.push_back(i);
      forecasts.push_back(&samples_[i].forecast.value());
    }
    const std::vector<ServedIntervals> shares =
        partition(ranges_of(space_->workload)[axis_], forecasts, kMostPieces);
    in_parallel(shares.size(), threads, [&](size_t i) {
      compile_up_to(samples_[picked[shares[i].kernel]], shares[i].serves.back().max);
    });

    std::vector<Entry> entries;
    for (const auto& [kernel, serves] : shares) {
      const Sample& sample = samples_[picked[kernel]];
      if (!sample.trace) break;
      entries.push_back({sample.candidate.value(), serves, last_sizes(*space_), picked[kernel]});
      entries.back().sizes[axis_] = sample.reach;
    }
    if (entries.size() == shares.size()) return entries;
  }
}

DesignSpace narrowed_to(DesignSpace space, std::span<const int64_t> sizes) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    space = narrowed(std::move(space), axis, sizes[axis]);
  }
  space.lesser_sizes.clear();
  return space;
}

std::vector<Piece> with_piece(std::vector<Piece> pieces, Piece piece) {
  const Interval taken = piece.serves.at(0);
  for (Piece& other : pieces) {
    std::vector<Interval> left;
    for (const Interval& sizes : other.serves) {
      if (sizes.min < taken.min) left.push_back({sizes.min, std::min(sizes.max, taken.min - 1)});
      if (sizes.max > taken.max) left.push_back({std::max(sizes.min, taken.max + 1), sizes.max});
    }
    other.serves = std::move(left);
  }
  pieces.push_back(std::move(piece));
  std::erase_if(pieces, [](const Piece& each) { return each.serves.empty(); });
  std::ranges::sort(pieces, {}, [](const Piece& each) { return each.serves.back().max; });
  return pieces;
}

}  // namespace tilewright
