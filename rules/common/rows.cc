#include "rules/common/rows.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "rules/common/column_groups.h"
#include "rules/common/loops.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

constexpr int64_t kShortestRow = 32;
/// The lanes of a warp hold a longer group only with more than a vector each.
constexpr int64_t kLongestRowGroup = 256;

/// Whether the block has the anchor's columns or none, and reduces over all of them or none.
bool has_row_shape(const FusedBlock& block, const FusedBlock& anchor) {
  if (block.columns.empty()) return !block.site->combine;
  if (block.columns.size() != anchor.columns.size()) return false;
  for (size_t i = 0; i < block.columns.size(); ++i) {
    const Iterator& column = block.column(i);
    if (column.extent != anchor.column(i).extent || column.reduces == is_wide(block)) return false;
  }
  return true;
}

/// Whether the block reduces groups of the anchor's column, of which a warp's lanes can hold whole
/// ones; or has a value for each group of such a block.
bool has_group_shape(const Program& program, const Fusion& fusion, const FusedBlock& block,
                     const FusedBlock& anchor) {
  if (!reduces_groups(block)) {
    return is_wide(block) && block.columns.size() == 1 &&
           std::ranges::any_of(fusion, [&](const FusedBlock& source) {
             return !source.columns.empty() && !has_row_shape(source, anchor) &&
                    source.column(0).extent == block.column(0).extent &&
                    reads(*block.site, source.site->target.buffer);
           });
  }
  const std::optional<ColumnGroups> groups = column_groups_of(program, *block.site);
  const Index& columns = anchor.column(0).extent;
  return groups && groups->length <= kLongestRowGroup && columns % kWarpThreads == 0 &&
         std::has_single_bit(static_cast<uint64_t>(groups->length)) &&
         block.column(0).extent * groups->length == columns;
}

/// For a reduction over groups: the reduction over whole rows whose kernel can take it too.
std::optional<BlockSite> host_of_groups(const Program& program, const BlockSite& reduction) {
  for (const BlockSite& site : blocks_in_nests(program, 0, reduction.nest)) {
    const FusedBlock anchor = FusedBlock::by_results(site);
    if (!is_unscheduled(program, site) || !has_long_rows(anchor) || !can_keep_rows(anchor))
      continue;
    const auto is_it = [&](const FusedBlock& block) {
      return block.site->id == reduction->id && reduces_groups(block);
    };
    if (std::ranges::any_of(row_fusion_around(program, anchor, /*keeps=*/true), is_it)) return site;
  }
  return std::nullopt;
}

}  // namespace

bool has_long_rows(const FusedBlock& anchor) {
  if (!anchor.site->combine || terms_of(*anchor.site) < kShortestRow) return false;
  // Only the first of the iterators that are fused into one may be dynamic.
  for (size_t i = 1; i < anchor.columns.size(); ++i) {
    if (!anchor.column(i).extent.as_constant()) return false;
  }
  return true;
}

bool can_keep_rows(const FusedBlock& anchor) {
  return anchor.columns.size() == 1 && anchor.column(0).extent.as_constant();
}

bool is_wide(const FusedBlock& block) { return !block.site->combine && !block.columns.empty(); }

bool reduces_groups(const FusedBlock& block) {
  return block.columns.size() == 2 && !block.column(0).reduces && block.column(1).reduces;
}

Interval group_lengths(const Fusion& fusion) {
  Interval lengths;
  for (const FusedBlock& block : fusion | std::views::filter(reduces_groups)) {
    const int64_t length = terms_of(*block.site);
    lengths = {lengths.min == 0 ? length : std::min(lengths.min, length),
               std::max(lengths.max, length)};
  }
  return lengths;
}

void take_column_groups(Schedule& schedule, BlockRef block, const Rule& fuse) {
  const auto groups = [&] {
    return column_groups_of(program_of(schedule), *site_of(schedule, block));
  };
  if (!groups()) return;
  if (const auto host = host_of_groups(program_of(schedule), site_of(schedule, block))) {
    fuse(schedule, handle_of(schedule, (*host)->id));
  }
  if (is_unscheduled(program_of(schedule), site_of(schedule, block)) && groups()) {
    split_column_groups(schedule, *groups());
  }
}

Fusion row_fusion_around(const Program& program, const FusedBlock& anchor, bool keeps) {
  return fusion_around(program, anchor, [&](const Fusion& fusion) {
    return std::ranges::all_of(fusion, [&](const FusedBlock& block) {
      const bool needs_keeping = is_wide(block) && reads(fusion, block.site->target.buffer);
      if (has_row_shape(block, anchor)) return keeps || !needs_keeping;
      return keeps && has_group_shape(program, fusion, block, anchor);
    });
  });
}

void pad_to_whole_steps(Schedule& schedule, BlockRef block, int64_t step) {
  const BlockSite site = site_of(schedule, block);
  std::vector<std::vector<int64_t>> groups;
  std::vector<int64_t> reducing;
  for (int64_t i = 0; i < std::ssize(site->iterators); ++i) {
    site->iterators[i].reduces ? reducing.push_back(i) : groups.push_back({i});
  }
  std::ranges::stable_partition(reducing,
                                [&](int64_t i) { return site->iterators[i].extent != 1; });
  groups.push_back(reducing);
  if (reducing.size() > 1 || !site->iterators.back().reduces) {
    schedule.transform_block_layout(block, groups);
  }
  pad_iterator(schedule, block, groups.size() - 1, step);
}

std::pair<std::vector<LoopRef>, std::vector<LoopRef>> put_rows_first(Schedule& schedule,
                                                                     const KernelBlock& store) {
  std::vector<LoopRef> others = schedule.get_loops(store.block);
  const std::vector<LoopRef> rows = map_to_vector(store.rows, [&](size_t i) { return others[i]; });
  for (const LoopRef row : rows) std::erase(others, row);
  put_in_order(schedule, {rows, others});
  return {rows, others};
}

std::vector<LoopRef> put_columns_last(Schedule& schedule, std::vector<LoopRef> loops) {
  const auto columns = std::ranges::stable_partition(
      loops, [&](LoopRef loop) { return extent_of(schedule, loop) == 1; });
  if (!columns.empty()) put_in_order(schedule, {loops});
  return {columns.begin(), columns.end()};
}

}  // namespace tilewright
