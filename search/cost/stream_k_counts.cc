#include "search/cost/stream_k_counts.h"

#include <algorithm>

#include "analysis/streaming.h"

namespace tilewright {
namespace {

/// Of one CTA.
double bytes_of_sums(const Program& program, const Resources& resources) {
  double total = 0;
  for (const BlockSite& block :
       streamed_sums(program, locate<Loop>(program, resources.streamed->id))) {
    const BufferId id = block->target.buffer;
    const Region& region =
        std::ranges::find(resources.allocations, id, &Allocation::buffer)->region;
    int64_t bytes = byte_size(program.buffer(id).type);
    for (const Span& span : region) bytes *= span.extent;
    total += static_cast<double>(bytes);
  }
  return total;
}

}  // namespace

std::optional<StreamKCounts> stream_k_counts(const Program& program, const Resources& resources,
                                             int64_t tiles, int64_t steps) {
  if (!resources.streamed) return std::nullopt;
  const Distributed& distribution = *resources.distribution;
  const StreamPlan plan = plan_stream(distribution, tiles, steps);
  const int64_t pooled = *plan.pooled.as_int();
  if (pooled == 0) return std::nullopt;

  const int64_t run = *plan.run.as_int();
  const int64_t whole_waves = (tiles - pooled) / distribution.workers;
  // Runs that divide a tile evenly start with it. Others may lap over both its ends.
  const int64_t parts = steps % run == 0 ? steps / run : ceil_div(steps - 1, run) + 1;
  // Where a whole run lies within a tile, it ends with the tile's last part, which must leave too.
  const double handovers = parts > 2 ? 2 : 1;
  const double bytes = bytes_of_sums(program, resources);
  return StreamKCounts{
      .workers = static_cast<double>(*stream_workers(distribution, tiles, steps).as_int()),
      .waves = static_cast<double>(whole_waves * steps + run) / static_cast<double>(steps),
      .handovers = handovers,
      .written_bytes = handovers * bytes,
      .read_bytes = static_cast<double>(parts - 1) * bytes,
  };
}

}  // namespace tilewright
