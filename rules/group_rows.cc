// Makes a product of matrices of one whose rows each pick their other factor by an index from data:
//
//   for i, j, k:                               for t, r, j, k:
//     Y[i, j] += X[i, k] * W[E[i], j, k]   ->    ... += X[Order[t, r], k] * W[E[Order[t, 0]], j, k]
//
// The later rules tile it as a batch. The sort's blocks are small, so they take no decisions.

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/row_groups.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/cpu/rules.h"
#include "rules/gpu/row_team.h"
#include "rules/rules.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

/// The sort's work for each row grows with the groups.
constexpr int64_t kMostGroups = 4100;
/// With more rows than this for each group, reading the factor once for each row cannot win.
constexpr int64_t kMostUngroupedRows = 2;
constexpr int64_t kSortWarps = 8;
constexpr int64_t kSortSteps = 8;
/// A CPU's other cores are woken only for a block of the sort that has so many points.
constexpr int64_t kSortPointsWorthCores = 1 << 16;

/// Whether the rows of a group would share the factor, and its columns the other one.
bool gains_by_grouping(const Block& product, size_t factor, const RowKey& key) {
  const std::array<Expr, 2> factors = *factors_of(product);
  const Expr& other = factors.at(1 - factor);
  const auto is_column = [&](const Iterator& each) {
    return !each.reduces && each.extent != 1 && !key.rows.has(each.var) &&
           mentions(factors.at(factor), each.var) && !mentions(other, each.var);
  };
  return product_rank(product) == 1 && std::ranges::any_of(product.iterators, is_column) &&
         mentions(other, [&](const Var& var) { return key.rows.has(var); }) &&
         key.rows.count().range().max > 1 && key.range.count() <= kMostGroups;
}

/// The rows of a tile, or 0 for no grouping. The first holds a group that is somewhat above the
/// mean, since a second tile loads the factor again.
std::vector<int64_t> tile_options(const Target& target, const RowKey& key) {
  const int64_t rows = key.rows.count().range().max;
  const int64_t mean = ceil_div(rows, key.range.count());
  // A GPU computes a tile whole, and its sizes are those that wgmma's M or N can take. A CPU skips
  // the rows that a tile lacks, and packs the factor once for each tile.
  std::vector<int64_t> options =
      target.is_cpu() ? std::vector<int64_t>{8, 16, 32, 64, 128, 256, 512}
                      : std::vector<int64_t>{8, 16, 32, 48, 64, 96, 128, 144, 160, 192, 256};
  const int64_t fair = std::min<int64_t>(2 * mean, target.is_cpu() ? 512 : 128);
  std::erase_if(options, [&](int64_t n) {
    return n > 8 && n >= std::min(2 * rows, std::max<int64_t>(16 * mean, 128));
  });
  std::erase_if(options, [&](int64_t n) { return 4 * n < fair; });
  const auto first = std::min(std::ranges::lower_bound(options, fair), options.end() - 1);
  std::rotate(options.begin(), first, first + 1);
  if (mean <= kMostUngroupedRows) {
    // So few rows rarely meet in a group.
    options.insert(8 * rows <= key.range.count() ? options.begin() : options.end(), 0);
  }
  return options;
}

/// A thread for each element, or a warp for each result of a reduction.
void bind_sort_block(Schedule& schedule, BlockRef block) {
  const BlockSite site = site_of(schedule, block);
  const BlockRef store = site->combine ? schedule.cache_write(block, Scope::kRegister) : block;
  if (site->combine) pad_iterator(schedule, block, site->iterators.size() - 1, kWarpThreads);
  const std::vector<LoopRef> loops =
      fuse_and_split(schedule, schedule.get_loops(store),
                     {site->combine ? kSortWarps : kSortWarps * kWarpThreads});
  for (size_t i = 0; i + 1 < loops.size(); ++i) schedule.bind(loops[i], Unit::kGrid);
  schedule.bind(loops.back(), site->combine ? Unit::kWarp : Unit::kThread);
  if (!site->combine) return;
  const int64_t steps = std::min(ceil_div(terms_of(*site), kWarpThreads), kSortSteps);
  attach_reduction(schedule, block, loops.back(), {kWarpThreads, steps, 1});
}

void share_sort_block(Schedule& schedule, BlockRef block) {
  const BlockSite site = site_of(schedule, block);
  const std::vector<LoopRef> loops =
      fuse_and_split(schedule, loops_by_kind(schedule, block).spatial, {1});
  if (results_of(*site) * terms_of(*site) >= kSortPointsWorthCores)
    run_in_parallel(schedule, loops);
}

}  // namespace

void group_rows(Schedule& schedule, BlockRef block) {
  const BlockSite own = site_of(schedule, block);
  const Target& target = state_of(schedule).target;
  for (const size_t factor : {1, 0}) {
    const std::optional<RowKey> key = row_key(*own, factor);
    if (!key || !gains_by_grouping(*own, factor, *key)) continue;
    std::vector<NodeId> products;
    for (const BlockSite& other : blocks_of(program_of(schedule))) {
      const std::optional<RowKey> theirs = row_key(*other, factor);
      if (theirs && sort_alike(*key, *theirs) && gains_by_grouping(*other, factor, *theirs) &&
          is_unscheduled(program_of(schedule), other)) {
        products.push_back(other->id);
      }
    }
    // The last of them has decided for all.
    if (products.back() != own->id) return;
    const int64_t rows = schedule.sample_categorical("grouped_rows", tile_options(target, *key));
    if (rows == 0) return;
    const auto handle = [&](NodeId id) { return handle_of(schedule, id); };
    for (const BlockRef step :
         schedule.group_rows(map_to_vector(products, handle), static_cast<int64_t>(factor), rows)) {
      target.is_cpu() ? share_sort_block(schedule, step) : bind_sort_block(schedule, step);
    }
    return;
  }
}

}  // namespace tilewright
