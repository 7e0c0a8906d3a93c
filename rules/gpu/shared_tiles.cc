#include "rules/gpu/shared_tiles.h"

#include <algorithm>
#include <numeric>

#include "analysis/allocation.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "schedule/queries.h"

namespace tilewright {

void lay_out_rows(Schedule& schedule, BlockRef writer, size_t across, size_t along, int64_t panel) {
  const auto [outer, inner] = result_axes(schedule, {writer, {across, along}});
  const std::vector<int64_t> order =
      order_ending_in(site_of(schedule, writer)->target.indices.size(), {outer, inner});
  if (panel != 0 || !std::ranges::is_sorted(order)) {
    schedule.transform_layout(writer, kResult, order, panel);
  }
}

int64_t longest_access(const Schedule& schedule, BlockRef copy, const CopyTile& tile) {
  return std::min(tile.row_length,
                  longest_vector(program_of(schedule), *site_of(schedule, copy), tile.along));
}

LoopRef spread_over_threads(Schedule& schedule, const std::vector<LoopRef>& loops,
                            const CopyTile& tile, const ThreadCopy& how) {
  const std::vector<LoopRef> row = schedule.split(loops[tile.along], {kRest, how.vector});
  const int64_t rounds = ceil_div(tile.rows * tile.row_length / how.vector, how.threads);
  const std::vector<LoopRef> parts =
      schedule.split(schedule.fuse({loops[tile.across], row[0]}),
                     {kRest, std::gcd(rounds, how.in_flight), how.threads});
  schedule.reorder({parts[2], parts[0], parts[1]});
  schedule.bind(parts[2], Unit::kThread);
  schedule.unroll(parts[1]);
  return row[1];
}

int64_t shared_budget(const Target& target, int64_t ctas_per_sm) {
  return (target.shared_bytes_per_processor / ctas_per_sm) - target.reserved_shared_bytes();
}

SharedBytes shared_bytes_of(const MatmulForm& form, LoopRef mainloop) {
  const Program& program = program_of(form.schedule);
  SharedBytes bytes;
  for (const Allocation& allocation : allocations_of(program, form.site().nest)) {
    const Buffer& buffer = program.buffer(allocation.buffer);
    if (!is_shared_memory(buffer.scope)) continue;
    const bool is_in_stage = allocation.loops.back()->id == state_of(form.schedule).node(mainloop);
    const SharedFootprint footprint = footprint_of(buffer, allocation);
    // The warpgroups of a ping-pong will share the stages.
    is_in_stage ? bytes.per_stage += footprint.bytes() / footprint.instances
                : bytes.other += footprint.bytes();
  }
  return bytes;
}

}  // namespace tilewright
