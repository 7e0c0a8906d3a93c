#include "rules/common/rows.h"

#include <algorithm>

#include "rules/common/loops.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

constexpr int64_t kShortestRow = 32;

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

Fusion row_fusion_around(const Program& program, const FusedBlock& anchor, bool keeps) {
  return fusion_around(program, anchor, [&](const Fusion& fusion) {
    return std::ranges::all_of(fusion, [&](const FusedBlock& block) {
      const bool needs_keeping = is_wide(block) && reads(fusion, block.site->target.buffer);
      return has_row_shape(block, anchor) && (keeps || !needs_keeping);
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
