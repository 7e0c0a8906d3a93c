// The lanes of a few vectors share each row of a reduction, in one loop for all that works on it:
//
//   for rows                    in parallel
//     for steps, lanes:           reduce into a partial result in each lane
//     for vectors, lanes:         fold those into one vector
//     for lanes:                  and that into the result
//     ... more reductions, values of the row, and values of its elements, which stay in scratch ...
//     for steps, lanes:           store

#include <algorithm>
#include <ranges>

#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/rows.h"
#include "rules/common/vector_access.h"
#include "rules/cpu/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kMostVectorsInRow = 8;

class RowVectorizer {
 public:
  RowVectorizer(Schedule& schedule, const FusedBlock& anchor)
      : schedule_(schedule), anchor_(anchor), lanes_(state_of(schedule).target.lanes()) {}

  void run() {
    const int64_t length = terms_of(*anchor_.site);
    const bool keeps =
        can_keep_rows(anchor_) && length * byte_size(f32) <= state_of(schedule_).target.l2_bytes;
    const Fusion fusion = row_fusion_around(program_of(schedule_), anchor_, keeps);
    const int64_t group = group_lengths(fusion).min;
    std::vector<int64_t> options{4, kMostVectorsInRow, 2, 1};
    std::erase_if(options, [&](int64_t n) {
      return n * lanes_ > length || (n > 1 && group != 0 && n * lanes_ > group) ||
             !has_short_runs(fusion, n * lanes_);
    });
    vectors_ = sample_if_several(schedule_, "vectors", options);

    const KernelBlocks kernel = keep_in_registers(schedule_, fusion);
    for (const KernelBlock& own : kernel.inner) {
      const BlockSite site = site_of(schedule_, own.block);
      const FusedBlock& fused = *std::ranges::find(
          fusion, site->id, [](const FusedBlock& block) { return block.site->id; });
      if (is_wide(fused) || reduces_groups(fused)) {
        schedule_.set_scope(own.block, kResult, Scope::kShared);
      } else if (site->combine) {
        pad_to_whole_steps(schedule_, own.block, vectors_ * lanes_);
      }
    }

    std::vector<std::vector<LoopRef>> nests;
    for (const KernelBlock& store : kernel.stores) {
      const auto [rows, others] = put_rows_first(schedule_, store);
      nests.push_back(rows);
      vectorize_columns(store.block, others);
    }
    const double points = static_cast<double>(results_of(*anchor_.site)) *
                          static_cast<double>(length * std::ssize(fusion));
    const LoopRef per_row = offer_in_parallel(schedule_, merge_nests(schedule_, nests), points);
    for (const KernelBlock& own : std::views::reverse(kernel.inner)) {
      if (site_of(schedule_, own.block)->combine) {
        attach_reduction(own.block, per_row);
      } else {
        schedule_.compute_at(own.block, per_row);
        vectorize_columns(own.block, own_loops(schedule_, own.block));
      }
    }
  }

 private:
  /// `loops` are all that a block which does not reduce has within a row.
  void vectorize_columns(BlockRef block, const std::vector<LoopRef>& loops) {
    const std::vector<LoopRef> columns = put_columns_last(schedule_, loops);
    if (!columns.empty()) vectorize_in_steps(schedule_, block, columns.back());
  }

  /// Has a reduction keep `width` partial results. Returns the block that combines them.
  BlockRef keep_partial_results(BlockRef block, int64_t width) {
    schedule_.split_iterator(block, std::ssize(site_of(schedule_, block)->iterators) - 1, width);
    const BlockRef total = schedule_.rfactor(schedule_.get_loops(block).back());
    schedule_.set_scope(block, kResult, Scope::kRegister);
    return total;
  }

  /// A reduction over groups keeps its partial results for one group at a time.
  void attach_reduction(BlockRef block, LoopRef per_row) {
    if (terms_of(*site_of(schedule_, block)) < lanes_) {
      schedule_.compute_at(block, per_row);
      return;
    }
    std::vector<BlockRef> partial{block};
    BlockRef total = keep_partial_results(block, vectors_ * lanes_);
    if (vectors_ > 1) {
      partial.push_back(total);
      total = keep_partial_results(total, lanes_);
    }
    schedule_.compute_at(total, per_row);
    LoopRef home = per_row;
    for (const LoopRef loop : loops_by_kind(schedule_, total).spatial) {
      if (extent_of(schedule_, loop) > 1) home = loop;
    }
    for (const BlockRef stage : std::views::reverse(partial)) {
      schedule_.compute_at(stage, home);
      schedule_.vectorize(schedule_.get_loops(stage).back());
    }
  }

  Schedule& schedule_;
  const FusedBlock& anchor_;
  int64_t lanes_;
  /// The vectors of partial results. Several hide the latency of an addition.
  int64_t vectors_ = 1;
};

}  // namespace

int64_t most_row_lanes(const Schedule& schedule, BlockRef block) {
  const BlockSite reduction = site_of(schedule, block);
  if (!has_long_rows(FusedBlock::by_results(reduction))) return 1;
  const int64_t lanes = state_of(schedule).target.lanes();
  const bool results_fill_vector = results_of(*reduction) >= lanes;
  if (results_fill_vector && !reduces_along_memory(program_of(schedule), *reduction)) return 1;
  return kMostVectorsInRow * lanes;
}

void vectorize_rows(Schedule& schedule, BlockRef block) {
  take_column_groups(schedule, block, vectorize_rows);
  if (!is_unscheduled(program_of(schedule), site_of(schedule, block))) return;
  if (most_row_lanes(schedule, block) == 1) return;
  const FusedBlock anchor = FusedBlock::by_results(site_of(schedule, block));
  RowVectorizer(schedule, anchor).run();
}

}  // namespace tilewright
