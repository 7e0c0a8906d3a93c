#include "rules/gpu/warpgroup/column_sources.h"

#include <algorithm>

#include "rules/contraction/tiling_steps.h"
#include "rules/gpu/warpgroup/guarded_loads.h"
#include "rules/gpu/warpgroup/tma.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// Every tile's sides are multiples of these.
constexpr MN<int64_t> kLeastSourceTile{64, 16};

bool is_plain_tile(const Program& program, const Block& reader, const Access& load,
                   MN<size_t> axes) {
  const Expr value = program.load(load);
  const auto moves = [&](size_t position) {
    return mentions(value, reader.iterators[position].var);
  };
  return program.buffer(load.buffer).scope == Scope::kGlobal && !is_ever_guarded(reader, load) &&
         std::ranges::all_of(axes, moves) &&
         tma_mode(program, reader.iterators, value, copy_tile(axes, kLeastSourceTile, kN)) ==
             TmaMode::kTiled;
}

}  // namespace

std::vector<ColumnSource> column_sources_of(const Program& program, const Chain& chain, size_t m) {
  std::vector<ColumnSource> sources;
  for (const ChainBlock& block : chain.blocks) {
    if (!block.column || block.site->combine || block.awaits_row) continue;
    const MN<size_t> axes{block.rows[m], *block.column};
    for (const Access& load : loads_of(*block.site)) {
      if (std::ranges::count(sources, load, &ColumnSource::load) == 0 &&
          is_plain_tile(program, *block.site, load, axes)) {
        sources.push_back({block.site->id, load, axes});
      }
    }
  }
  return sources;
}

std::vector<ColumnSource> copy_column_sources(const ChainForm& form) {
  Schedule& schedule = form.schedule;
  std::vector<ColumnSource> sources = column_sources_of(program_of(schedule), form.chain(), form.m);
  for (ColumnSource& source : sources) {
    const BlockRef reader = handle_of(schedule, source.reader);
    const BlockSite site = site_of(schedule, reader);
    const Expr value = program_of(schedule).load(source.load);
    const std::vector<Access> loads = loads_of(*site);
    const auto operand = std::ranges::find(loads, source.load) - loads.begin();
    source.copy = {schedule.reindex(reader, operand, Scope::kShared),
                   {position_in_copy(*site, value, source.axes[kM]),
                    position_in_copy(*site, value, source.axes[kN])}};
  }
  return sources;
}

void attach_column_source(Schedule& schedule, ColumnSource& source, MN<int64_t> tile) {
  const LoopRef outermost = own_loops(schedule, handle_of(schedule, source.reader)).front();
  source.loop = schedule.split(outermost, {1, kRest})[0];
  schedule.compute_at(source.copy.block, source.loop);
  schedule_copy(schedule, source.copy.block, copy_tile(source.copy.axes, tile, kN),
                TmaMode::kTiled);
}

}  // namespace tilewright::warpgroup
