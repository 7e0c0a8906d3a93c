#include "rules/cpu/rules.h"

#include <algorithm>

#include "rules/common/loops.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// With so many iterations each, the cores finish at nearly the same time.
constexpr int64_t kIterationsPerCore = 16;
/// Beyond this many points, waking the other cores surely pays.
constexpr double kPointsWorthCores = 1 << 18;
/// Four vectors of 32-bit lanes are one of bytes.
constexpr int64_t kVectorsInStep = 4;

}  // namespace

LoopRef run_in_parallel(Schedule& schedule, const std::vector<LoopRef>& loops) {
  const int64_t cores = state_of(schedule).target.processors;
  auto end = loops.begin();
  for (int64_t least = 1; end != loops.end() && least < kIterationsPerCore * cores; ++end) {
    least = checked_mul(least, loop_site(schedule, *end)->extent.range().min);
  }
  const std::vector<LoopRef> fused = fuse_and_split(schedule, {loops.begin(), end}, {});
  const LoopRef longest =
      std::ranges::max(fused, {}, [&](LoopRef loop) { return extent_of(schedule, loop); });
  if (extent_of(schedule, longest) > 1) schedule.parallel(longest);
  return end == loops.end() ? fused.back() : loops.back();
}

LoopRef offer_in_parallel(Schedule& schedule, const std::vector<LoopRef>& loops, double points) {
  const auto is_single = [&](LoopRef loop) { return extent_of(schedule, loop) <= 1; };
  if (std::ranges::all_of(loops, is_single) || state_of(schedule).target.processors == 1 ||
      (points < kPointsWorthCores && schedule.sample_branch("cores", {"one", "all"}) == 0)) {
    return loops.back();
  }
  return run_in_parallel(schedule, loops);
}

LoopRef deal_in_turn(Schedule& schedule, const std::vector<LoopRef>& loops) {
  const std::vector<LoopRef> parts =
      fuse_and_split(schedule, loops, {state_of(schedule).target.processors});
  schedule.reorder(chain({{parts.back()}, {parts.begin(), parts.end() - 1}}));
  schedule.parallel(parts.back());
  return parts.end()[-2];
}

void vectorize_in_steps(Schedule& schedule, BlockRef block, LoopRef loop) {
  const int64_t lanes = state_of(schedule).target.lanes();
  const Index extent = loop_site(schedule, loop)->extent;
  int64_t step = kVectorsInStep * lanes;
  if (extent.as_constant().value_or(step + 1) <= step) {
    schedule.vectorize(loop);
    return;
  }
  // A step need not divide a loop that spans its whole iterator, since the block's own guard then
  // cuts the last step short.
  const auto is_spanned = [&](const Iterator& iterator) {
    const std::optional<Var> var = iterator.binding.as_var();
    return iterator.extent == extent && var && *var == loop_site(schedule, loop)->var;
  };
  if (extent.divisor() % lanes == 0) {
    while (extent.divisor() % step != 0) step -= lanes;
  } else if (std::ranges::none_of(site_of(schedule, block)->iterators, is_spanned)) {
    while (extent.divisor() % step != 0) --step;
  }
  if (step > 1) schedule.vectorize(schedule.split(loop, {kRest, step})[1]);
}

}  // namespace tilewright
