// The tiling of wgmma_tiling.cc for a chain with one product (rules/contraction/chain.h), whose
// epilogue reduces each tile's rows in registers. The tiles of a row meet in one of two ways:
//
//   cluster:  they lie side by side in one cluster, which keeps its sums while it combines each
//             reduction (analysis/cluster_reduction.h); so later blocks may need the whole row
//   parts:    each tile stores its partial results, and a small second kernel combines those
//
// It refuses a chain that needs whole rows, if a cluster's registers cannot hold them.

#include <algorithm>
#include <ranges>

#include "analysis/cluster_reduction.h"
#include "analysis/contraction.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/semantics.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/chain_steps.h"
#include "rules/gpu/rules.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// A step that divides wgmma's wide N for every type.
constexpr int64_t kRowTileStep = 32;
/// The columns of 64 rows that a warpgroup's registers hold, beside all else that it needs.
constexpr int64_t kColumnsInRegisters = 384;

/// The ways in which a row's tiles can meet.
std::vector<std::string> ways_to_meet(const Program& program, const Chain& chain, MmaTypes types,
                                      int64_t max_cluster) {
  const int64_t values = std::max<int64_t>(live_values(chain), promotes(program, types) ? 2 : 1);
  const int64_t widest =
      std::min(kWgmmaMaxWidth, kColumnsInRegisters / values / kRowTileStep * kRowTileStep);
  const int64_t length = chain.length().range().max;
  std::vector<std::string> ways;
  if (length <= widest * max_cluster) ways.emplace_back("cluster");
  if (chain.is_streamable && length > widest && length <= widest * kLongestRun) {
    ways.emplace_back("parts");
  }
  return ways;
}

class RowTiler {
 public:
  RowTiler(Schedule& schedule, BlockRef head)
      : schedule_(schedule), form_(to_chain_form(schedule, head)), s_{first_product(form_)} {}

  void run() {
    for (const size_t axis : {kM, kN}) s_.operands[axis] = {add_operand(s_, s_.products, axis)};
    s_.problem = problem_shape(s_);
    choose_shape();
    prepare_epilogue();
    pad_to_tiles(s_, {s_.span(kM), s_.span(kN)}, s_.tile.k);
    make_loops();
    attach_operands(s_);
    attach_rows();
    pipeline_mainloop(s_);
    schedule_tiles(s_);
    choose_eviction(s_);
    choose_prefetch(s_);
  }

 private:
  void choose_shape() {
    const Chain chain = form_.chain();
    const int64_t max_cluster = s_.target().max_cluster;
    const bool in_cluster =
        sample_if_several(schedule_, "rows_meet",
                          ways_to_meet(program_of(schedule_), chain, {s_.types[kM], s_.types[kN]},
                                       max_cluster)) == "cluster";
    choose_tile(s_,
                RowNeeds{in_cluster, in_cluster ? max_cluster : kLongestRun, live_values(chain)});
    s_.ping_pong[kM] = s_.tile.ping_pong;
    if (in_cluster) s_.cluster[kN] = s_.tiles_along(kN);
    choose_pairs();
    if (in_cluster || s_.tiles_along(kN) == 1) return;

    combine_parts(schedule_, split_columns(form_, s_.tile.n));
    const MatmulForm parts = first_product(form_);
    s_.axes = parts.axes;
    s_.k = parts.k;
    const size_t position = *chain.head().column;
    const std::vector<Iterator>& iterators = chain.head().site->iterators;
    const auto terms =
        std::count_if(iterators.begin(), iterators.begin() + static_cast<ptrdiff_t>(position),
                      std::mem_fn(&Iterator::reduces));
    part_ = position - (s_.axes[kM] < position ? 1 : 0) - terms;
  }

  /// Two CTAs along M need the same B, so each can load half and multicast it.
  void choose_pairs() {
    const Target& target = s_.target();
    const int64_t ctas = s_.cluster[kN];
    const int64_t tiles = ceil_div(s_.tiles_along(kM), s_.tile.ping_pong);
    if (!fill_clusters(tiles, 2) || 2 * ctas > target.max_cluster || !is_loaded_by_tma(s_, kN) ||
        !can_multicast(s_, kN, 2)) {
      return;
    }
    // Larger clusters leave more SMs idle.
    const auto waves = [&](int64_t size) {
      return ceil_div(s_.problem.batch * tiles * s_.tiles_along(kN),
                      target.processors_for(size) * s_.tile.ctas_per_sm);
    };
    std::vector<int64_t> options{2, 1};
    if (waves(2 * ctas) > waves(ctas)) std::ranges::reverse(options);
    s_.cluster[kM] = schedule_.sample_categorical("cluster_rows", options);
  }

  /// Notes the blocks after the product, which its tiling takes out of the chain.
  void prepare_epilogue() {
    const Chain chain = form_.chain();
    store_ = tile_store(form_, /*has_whole_rows=*/true);
    std::vector<TiledBlock> elementwise;
    int64_t reductions = 0;
    for (const ChainBlock& block : chain.blocks | std::views::drop(1)) {
      const BlockRef handle = form_.handle(block);
      if (!store_ || handle != store_->block) later_.push_back({handle, block.column});
      if (block.site->combine) {
        ++reductions;
      } else if (block.column) {
        elementwise.push_back({handle, {block.rows[form_.m], *block.column}});
      }
    }
    if (s_.cluster[kN] > 1) {
      s_.reserved_bytes =
          (reductions * exchange_bytes(s_.tile.m(), s_.cluster[kN], reductions)) +
          (s_.tile.warpgroups * kWarpgroupThreads / kWarpThreads * kExchangeBarrierBytesPerWarp);
    }
    choose_sources(s_, elementwise, /*fetches_first=*/true);
  }

  void make_loops() {
    split_loops(s_);
    // One iteration covers a cluster's columns, and the blocks on whole rows must follow it.
    const LoopRef columns = s_.tile_loops.back();
    s_.tile_loops.pop_back();
    if (part_) {
      // Rasterization then has the parts in the place of N.
      const auto part = s_.tile_loops.begin() + static_cast<ptrdiff_t>(*part_);
      std::rotate(part, part + 1, s_.tile_loops.end());
    }
    std::vector<LoopRef> order = s_.tile_loops;
    for (const auto& loop : {s_.rank_loops[kM], s_.rank_loops[kN], s_.ping_pong_loop}) {
      if (loop) order.push_back(*loop);
    }
    rows_ = order.end()[s_.cluster[kN] > 1 ? -2 : -1];
    schedule_.reorder(chain({order, {columns}}));
    bind_cluster(s_);
    if (!is_loaded_by_tma(s_, kM) || !can_multicast(s_, kM, s_.cluster[kN])) {
      s_.rank_loops[kN].reset();
    }
  }

  void attach_rows() {
    std::vector<BlockRef> blocks;
    blocks.reserve(later_.size());
    for (const LaterBlock& later : later_) blocks.push_back(later.block);
    schedule_.rolling_update(blocks, rows_);
    for (const auto& [block, column] : later_) {
      if (!column) continue;
      assume_vector_alignment(schedule_, block, kAccumulatorPair);
      spread_over_cluster(s_, block, own_loops(schedule_, block)[*column]);
    }
    if (!store_) {
      attach_sources(s_, rows_);
      return;
    }
    s_.epilogue = *store_;
    attach_epilogue(s_, rows_);
  }

  struct LaterBlock {
    BlockRef block{};
    std::optional<size_t> column;
  };

  Schedule& schedule_;
  ChainForm form_;
  State s_;
  /// With parts: the place of their loop among those of the batch.
  std::optional<size_t> part_;
  /// The block that stores a tile through `attach_epilogue`, and the others after the product.
  std::optional<TiledBlock> store_;
  std::vector<LaterBlock> later_;
  /// The loop in which the sums of some rows are completed.
  LoopRef rows_{};
};

std::optional<MmaTypes> wgmma_types_of(const Program& program, const Block& block) {
  const auto* found = std::ranges::find_if(kTensorCoreTypes, [&](const MmaTypes& types) {
    return !why_not_wgmma(types, program, block);
  });
  return found == kTensorCoreTypes.end() ? std::nullopt : std::optional(*found);
}

std::optional<std::string> why_not_by_rows(const Program& program, const Block& block,
                                           int64_t max_cluster) {
  const std::optional<Chain> chain = chain_from(program, locate<Block>(program, block.id));
  if (!chain) return "nothing reduces along its rows";
  if (chain->second_product() != nullptr) return "its rows feed a second product";
  const std::optional<MmaTypes> types = wgmma_types_of(program, block);
  if (!types) return lacks_types_of(block);
  if (ways_to_meet(program, *chain, *types, max_cluster).empty()) {
    return "no cluster holds its rows, and they cannot be cut into parts";
  }
  return why_no_rows(*chain);
}

void tile_by_rows(Schedule& schedule, BlockRef head) {
  const BlockSite product = site_of(schedule, head);
  const MmaTypes types = *wgmma_types_of(program_of(schedule), *product);
  for (const int64_t i : {0, 1}) {
    const DType type = i == 0 ? types.a : types.b;
    if (factors_of(*product)->at(i).type() != type) schedule.convert_factor(head, i, type);
    offer_repacked_image(schedule, {head}, i);
  }
  offer_fused_terms(schedule, head);
  RowTiler(schedule, head).run();
}

}  // namespace
}  // namespace tilewright::warpgroup

namespace tilewright {

std::vector<Tiling> wgmma_row_tilings(const Target& target) {
  if (wgmma_tilings(target).empty()) return {};
  const auto why_not = [most = target.max_cluster](const Program& program, const Block& block) {
    return warpgroup::why_not_by_rows(program, block, most);
  };
  return {{"wgmma", "wgmma_rows", why_not, warpgroup::tile_by_rows}};
}

}  // namespace tilewright
