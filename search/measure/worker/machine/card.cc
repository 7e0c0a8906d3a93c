#include "search/measure/worker/machine/card.h"

#include <algorithm>

namespace tilewright::worker {

Card::Card(const Target& target)
    : compiling_(std::async(std::launch::async, ArrayKernels::compile, target.arch)),
      device_(target),
      current_(device_.context()),
      arrays_(device_.stream(), compiling_.get()) {}

int64_t Card::rotated_bytes() const {
  constexpr int64_t kLeastBytes = 200'000'000;
  return std::max(kLeastBytes, 3 * device_.target().l2_bytes);
}

Replayable Card::replayable(Series series, double microseconds) const {
  const int64_t launches = launches_per_replay(series.microseconds, series.copies, microseconds);
  const auto timer_of = [&](bool with_series) {
    const auto graph = std::make_shared<const Graph>(device_.stream(), [&] {
      for (int64_t i = 0; i < launches; ++i) {
        if (series.apart) arrays_.launch_unrelated();
        if (with_series) series.launch(i);
      }
    });
    return [this, graph] { return device_.time([&] { graph->replay(device_.stream()); }); };
  };
  if (!series.apart) return {launches, timer_of(true)};
  return {launches, [all = timer_of(true), unrelated = timer_of(false)] {
            const double together = all();
            return std::max(together - unrelated(), 0.0);
          }};
}

}  // namespace tilewright::worker
