#include "search/cost/grouped_tiles.h"

#include <algorithm>
#include <cmath>

#include "analysis/lookups.h"

namespace tilewright {
namespace {

/// The key of a tile is that of its first row, so one lookup is the index of the other.
struct NestedLookup {
  double groups = 0;
  double rows = 0;
};

std::optional<NestedLookup> nested_lookup_in(const Access& load) {
  std::optional<NestedLookup> found;
  for (const Index& index : load.indices) {
    for_each_whole_lookup(index, [&](const Index& key) {
      for (const Index& row : key.terms().front().lookup()->indices) {
        for_each_whole_lookup(row, [&](const Index& first_row) {
          found = {static_cast<double>(key.range().count()),
                   static_cast<double>(first_row.range().count())};
        });
      }
    });
  }
  return found;
}

/// A group's rows are about normally distributed, and it has a tile for each multiple of a tile's
/// rows that they exceed.
double tiles_of_group(double mean_rows, double tile_rows) {
  const double spread = std::sqrt(2 * mean_rows);
  const double sure = std::max(1.0, std::floor((mean_rows - (3 * spread)) / tile_rows));
  const double most = std::ceil((mean_rows + (3 * spread)) / tile_rows);
  double tiles = sure - std::exp(-mean_rows);
  for (auto full = static_cast<int64_t>(sure); full < static_cast<int64_t>(most); ++full) {
    tiles += std::erfc(((static_cast<double>(full) * tile_rows) + 0.5 - mean_rows) / spread) / 2;
  }
  return tiles;
}

}  // namespace

double GroupedTiles::groups_in(double tiles) const {
  return std::min(used_groups, 1 + ((tiles - 1) * used_groups / used_tiles));
}

bool is_picked_by_group(const Access& load) { return nested_lookup_in(load).has_value(); }

std::optional<GroupedTiles> grouped_tiles_of(const Program& program, size_t nest,
                                             const Resources& resources) {
  // The rows that a tile has, by which the grid is trimmed.
  std::optional<Index> filled;
  for (const LoopPtr& loop : resources.grid_loops) {
    for (const Index& condition : loop->guard.conditions()) {
      for_each_whole_lookup(condition, [&](const Index& lookup) { filled = lookup; });
    }
  }
  if (!filled) return std::nullopt;
  const auto tiles = std::ranges::find_if(
      resources.grid_loops, [&](const LoopPtr& loop) { return filled->mentions(loop->var); });
  if (tiles == resources.grid_loops.end()) return std::nullopt;
  for (const BlockSite& block : blocks_in_nest(program, nest)) {
    for (const Access& load : loads_of(*block)) {
      const std::optional<NestedLookup> key = nested_lookup_in(load);
      if (!key) continue;
      const double mean_rows = key->rows / key->groups;
      const double each = tiles_of_group(mean_rows, static_cast<double>(filled->range().max));
      return GroupedTiles{*tiles, key->groups, key->groups * -std::expm1(-mean_rows),
                          key->groups * each};
    }
  }
  return std::nullopt;
}

}  // namespace tilewright
