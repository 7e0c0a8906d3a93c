// The warp-specialized tiling of a chain (rules/contraction/chain.h). A CTA takes some rows along
// their whole column, and no value of the column leaves its registers:
//
//   for tiles of rows                by the tile scheduler
//     producer: load A               once, if all of K is one stage
//     for tiles of the column        trimmed to a mask, and perhaps overlapped
//       the first product            in a pipeline of its own
//       the blocks on its results, with the rolling update
//       the second product           in another, with A from registers
//     the blocks on whole rows, and the stores
//
// A chain that is not streamable needs a tile that holds whole rows. It takes 16-bit factors.

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "analysis/resources.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/contraction/chain_steps.h"
#include "rules/gpu/chain_grid.h"
#include "rules/gpu/rules.h"
#include "rules/gpu/warpgroup/column_sources.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// wgmma's K for 16-bit types.
constexpr int64_t kChainStep = kWgmmaDepthBytes / 2;
/// The elements in a row of the widest swizzle.
constexpr int64_t kSwizzledRow = 64;
/// For a row's maxima, sums and repairs.
constexpr int64_t kRowRegisters = 6;
/// For the narrowest chunk of a warpgroup's 16-bit results.
constexpr int64_t kLeastStagingBytes = 1024;
/// For the mbarriers of all its pipelines, and of ping-pong.
constexpr int64_t kChainBarrierBytes = 256;
constexpr int64_t kMostChainStages = 8;

/// The extents that a short axis may be padded to. The longer ones have wider swizzles, and so
/// fewer TMA boxes.
std::vector<int64_t> paddings_of(int64_t extent) {
  std::vector<int64_t> extents;
  for (int64_t step = kChainStep; step <= kSwizzledRow; step *= 2) {
    const int64_t padded = round_up(extent, step);
    if (extents.empty() || (padded != extents.back() && 2 * padded <= 3 * extents.front())) {
      extents.push_back(padded);
    }
  }
  return extents;
}

class ChainTiler {
 public:
  ChainTiler(Schedule& schedule, BlockRef head)
      : schedule_(schedule), form_(to_chain_form(schedule, head)) {}

  void run() {
    choose_shape();
    choose_parts_of_column();
    first_.emplace(State{first_product(form_)});
    if (std::optional<MatmulForm> form = second_product(form_)) second_.emplace(State{*form});
    prepare_copies();
    make_loops();
    attach_copies();
    if (store_) attach_epilogue(storing(), per_tile_);
    if (!has_whole_rows_) schedule_.trim(columns_);
    make_pipelines();
    schedule_row_tiles();
    choose_cache_hints();
  }

 private:
  const Target& target() const { return state_of(schedule_).target; }
  State& storing() { return second_ ? *second_ : *first_; }

  bool registers_fit(int64_t n, int64_t ctas_per_sm, bool overlaps) const {
    const ThreadRoles threads{.consumers = tile_.warpgroups * kWarpgroupThreads,
                              .producers = kWarpgroupThreads,
                              .is_lean = width_ != 0 || source_element_bytes_ != 0};
    const RegisterBudget budget = threads.budget(ctas_per_sm);
    // A thread holds one in 128 of a warpgroup's 64 rows; and two 16-bit values in a register.
    const int64_t values =
        (live_values_ * n / 2) + (width_ / 2) + (overlaps ? n / 4 : 0) + kRowRegisters;
    return (std::max(n, width_) / 2) + kInstructionRegisters <= budget.at_launch &&
           (tile_.repeats * values) + kWorkingRegisters <= budget.consumer;
  }

  /// The shared memory of one stage of each pipeline: the resident A's, and the two products'.
  int64_t resident_bytes(int64_t n) const { return keeps_a(n) ? 2 * tile_.m() * tile_.k : 0; }
  int64_t first_bytes(int64_t n) const { return 2 * tile_.k * (n + (keeps_a(n) ? 0 : tile_.m())); }
  int64_t second_bytes(int64_t n) const { return 2 * n * width_; }
  int64_t column_source_bytes(int64_t n) const { return n * tile_.m() * source_element_bytes_; }
  bool keeps_a(int64_t n) const { return tile_.k >= problem_.k && n < problem_.extents[kN]; }

  bool stages_fit(int64_t n, int64_t ctas_per_sm) const {
    return resident_bytes(n) + (2 * (first_bytes(n) + second_bytes(n) + column_source_bytes(n))) +
               (tile_.warpgroups * kLeastStagingBytes) <
           shared_budget(target(), ctas_per_sm);
  }

  /// A width is dropped if a narrower one makes as few tiles, unless it is a round one.
  std::vector<int64_t> useful_tile_widths(bool is_streamable) const {
    const int64_t length = problem_.extents[kN];
    std::vector<int64_t> widths;
    for (int64_t n = kChainStep; n <= kWgmmaMaxWidth; n += kChainStep) {
      const bool saves_a_tile =
          n == kChainStep || ceil_div(length, n - kChainStep) > ceil_div(length, n);
      const bool is_round = n % kSwizzledRow == 0 && n < length;
      const bool is_wide_enough = n >= length || (is_streamable && n >= 2 * kChainStep);
      if ((saves_a_tile || is_round) && is_wide_enough) widths.push_back(n);
    }
    std::ranges::stable_sort(widths, {},
                             [](int64_t n) { return std::abs(n - (kWgmmaMaxWidth / 2)); });
    return widths;
  }

  void choose_shape() {
    const Chain chain = form_.chain();
    problem_ = problem_shape(first_product(form_));
    live_values_ = live_values(chain);
    tile_.instruction_m = kWgmmaRows;
    tile_.instruction_k = kChainStep;
    if (const ChainBlock* product = chain.second_product()) {
      width_ = sample_if_several(schedule_, "second_width",
                                 paddings_of(product->extent(*product->width).range().max));
    }
    tile_.k = sample_if_several(schedule_, "terms",
                                problem_.k <= kWgmmaMaxWidth
                                    ? paddings_of(problem_.k)
                                    : std::vector{kSwizzledRow, 2 * kSwizzledRow});
    choose_column_sources(chain);
    const int64_t along_m = ceil_div(problem_.extents[kM], kWgmmaRows);
    tile_.warpgroups = sample_fitting(schedule_, "warpgroups", {2, 3, 1, 4},
                                      [&](int64_t n) { return n <= along_m; });
    tile_.repeats = sample_fitting(schedule_, "repeats", {1, 2}, [&](int64_t n) {
      return (n - 1) * tile_.warpgroups < along_m && (n == 1 || tile_.warpgroups <= 2);
    });
    tile_.n =
        sample_fitting(schedule_, "width", useful_tile_widths(chain.is_streamable),
                       [&](int64_t n) { return registers_fit(n, 1, false) && stages_fit(n, 1); });
    tile_.ctas_per_sm = sample_fitting(schedule_, "resident", {1, 2, 3}, [&](int64_t ctas) {
      return registers_fit(tile_.n, ctas, false) && stages_fit(tile_.n, ctas);
    });
  }

  /// Read in place, each tile of such a source would wait for its own loads.
  void choose_column_sources(const Chain& chain) {
    int64_t bytes = 0;
    for (const ColumnSource& source : column_sources_of(program_of(schedule_), chain, form_.m)) {
      bytes += byte_size(program_of(schedule_).buffer(source.load.buffer).type);
    }
    if (bytes != 0 && schedule_.sample_branch("column_sources", {"tma", "in_place"}) == 0) {
      source_element_bytes_ = bytes;
    }
  }

  int64_t row_tiles() const { return problem_.batch * ceil_div(problem_.extents[kM], tile_.m()); }
  int64_t room_for_ctas() const { return target().processors * tile_.ctas_per_sm; }

  void choose_parts_of_column() {
    has_whole_rows_ = offer_split_columns(form_, tile_.n, row_tiles(), room_for_ctas()) == tile_.n;
    keeps_a_ = keeps_a(tile_.n) && !has_whole_rows_;
  }

  void prepare_copies() {
    State& first = *first_;
    first.tile = tile_;
    for (const size_t axis : {kM, kN})
      first.operands[axis] = {add_operand(first, first.products, axis)};
    first.problem = problem_shape(first);
    if (second_) {
      second_->tile = tile_;
      second_->tile.n = width_;
      second_->tile.k = tile_.n;
      second_->operands[kN] = {add_operand(*second_, second_->products, kN)};
      copy_operand(*second_, second_->products, kM, Scope::kRegister);
      second_->problem = problem_shape(*second_);
    }
    if (source_element_bytes_ != 0) sources_ = copy_column_sources(form_);
    choose_row_cluster();
    store_ = tile_store(form_, has_whole_rows_);
    if (store_) {
      storing().epilogue = *store_;
      storing().reserved_bytes =
          kChainBarrierBytes + (keeps_a_ ? resident_bytes(tile_.n) : 0) +
          (2 * (column_source_bytes(tile_.n) + (second_ ? first_bytes(tile_.n) : 0)));
      choose_sources(storing());
    }
    pad_to_tiles(first, {first.span(kM), tile_.n}, tile_.k);
    if (second_) pad_to_tiles(*second_, {1, width_}, 1);
  }

  /// Two CTAs along M need the same B in both products, so each can load half and multicast it.
  void choose_row_cluster() {
    const auto can_share = [](const State& s) {
      return is_loaded_by_tma(s, kN) && can_multicast(s, kN, 2);
    };
    if (first_->tiles_along(kM) % 2 == 0 && !has_whole_rows_ && can_share(*first_) &&
        (!second_ || can_share(*second_)) &&
        schedule_.sample_branch("cluster", {"1x1", "2x1"}) == 1) {
      first_->cluster[kM] = 2;
    }
  }

  void make_loops() {
    State& first = *first_;
    split_loops(first);
    const LoopRef tiles = first.tile_loops.back();
    first.tile_loops.pop_back();
    std::vector<LoopRef> inner{tiles};
    if (keeps_a_) {
      const std::vector<LoopRef> parts = schedule_.split(first.tile_loops.back(), {kRest, 1});
      first.tile_loops.back() = parts[0];
      inner.insert(inner.begin(), once_.emplace(parts[1]));
    }
    const std::optional<LoopRef> rank = first.rank_loops[kM];
    if (rank) {
      schedule_.reorder(chain({{*rank}, inner}));
      schedule_.bind(*rank, Unit::kCluster);
    }
    per_tile_ = rank.value_or(first.tile_loops.back());
    columns_ = has_whole_rows_ ? per_tile_ : tiles;
    attach_chain(form_, columns_, per_tile_, store_ ? std::optional(store_->block) : std::nullopt);
    if (!second_) return;
    split_loops(*second_);
    second_->rank_loops[kM] = rank;
  }

  void attach_copies() {
    attach_operand(*first_, kM, first_->operands[kM][0], once_.value_or(first_->mainloop));
    attach_operand(*first_, kN, first_->operands[kN][0], first_->mainloop);
    if (second_) attach_operands(*second_);
    for (ColumnSource& source : sources_)
      attach_column_source(schedule_, source, {tile_.m(), tile_.n});
  }

  /// Both products get the same depth. A second stage of A lets the next tile's load start early.
  void make_pipelines() {
    const auto bytes_at = [&](LoopRef loop) { return shared_bytes_of(*first_, loop).per_stage; };
    const SharedBytes used = shared_bytes_of(*first_, first_->mainloop);
    const int64_t of_a = once_ ? bytes_at(*once_) : 0;
    int64_t of_others = second_ ? bytes_at(second_->mainloop) : 0;
    for (const ColumnSource& source : sources_) of_others += bytes_at(source.loop);
    const int64_t stage =
        used.per_stage + of_others + ((2 + std::ssize(sources_)) * kBarrierBytesPerSlot);
    const int64_t room = shared_budget(target(), tile_.ctas_per_sm) - (used.other - of_others) -
                         kTurnBarrierBytes - (2 * kBarrierBytesPerSlot);
    const int64_t row_depth =
        once_ ? sample_fitting(schedule_, "row_depth", {2, 1},
                               [&](int64_t n) { return n == 1 || (room - of_a) / stage >= 2; })
              : 1;
    const int64_t most = std::min((room - ((row_depth - 1) * of_a)) / stage, kMostChainStages);
    const int64_t depth = sample_fitting(
        schedule_, "depth", most > 2 ? std::vector<int64_t>{most, 2} : std::vector{most},
        [](int64_t n) { return n > 1; });

    std::vector<BlockRef> fills{first_->operands[kN][0].block};
    const BlockRef a = first_->operands[kM][0].block;
    once_ ? schedule_.pipeline(*once_, {a}, row_depth, 0, Unit::kWarpgroup) : fills.push_back(a);
    const bool has_steps = extent_of(schedule_, first_->mainloop) > 1;
    schedule_.pipeline(first_->mainloop, fills, depth, has_steps && depth > 2 ? 1 : 0,
                       Unit::kWarpgroup);
    for (const ColumnSource& source : sources_) {
      schedule_.pipeline(source.loop, {source.copy.block}, depth, 0, Unit::kWarpgroup);
    }
    if (!second_) return;
    schedule_.pipeline(second_->mainloop, {second_->operands[kN][0].block}, depth, 0,
                       Unit::kWarpgroup);
    if (!has_steps && !has_whole_rows_) choose_overlap();
  }

  void choose_overlap() {
    if (!registers_fit(tile_.n, tile_.ctas_per_sm, /*overlaps=*/true)) return;
    std::vector<std::string> options{"products", "none"};
    if (tile_.warpgroups > 1) options.insert(options.begin(), "ping_pong");
    const std::string overlap = sample_if_several(schedule_, "overlap", options);
    if (overlap != "none") schedule_.overlap(columns_);
    if (overlap == "ping_pong") schedule_.ping_pong(columns_);
  }

  void schedule_row_tiles() {
    const int64_t ctas = first_->cluster[kM];
    const int64_t workers = target().processors_for(ctas) * tile_.ctas_per_sm / ctas;
    // Tiles that read the same part of a source run together, so that they find it in L2.
    std::vector<LoopRef>& loops = first_->tile_loops;
    std::stable_partition(loops.begin(), loops.end() - 1, [&](LoopRef loop) {
      return std::ranges::any_of(sources_, [&](const ColumnSource& source) {
        return feeds_result(*loop_site(schedule_, loop), *site_of(schedule_, source.copy.block));
      });
    });
    put_in_order(schedule_, {loops});
    schedule_.distribute(loops, workers, 1);
    if (!has_whole_rows_ && choose_paired_tiles(schedule_, loops.back(), columns_)) {
      schedule_.pair_tiles(first_->tile_loops.back());
    }
  }

  void choose_cache_hints() {
    if (first_->tiles_along(kM) == 1) {
      choose_eviction(*first_);
      if (second_) choose_eviction(*second_);
    }
    const bool has_only_tma = is_loaded_by_tma(*first_, kM) && is_loaded_by_tma(*first_, kN) &&
                              (!second_ || is_loaded_by_tma(*second_, kN));
    if (!program_of(schedule_).dependent_launch || !has_only_tma) return;
    // A length cannot be read before the previous kernel has ended.
    if (has_lookup(loop_site(schedule_, columns_)->guard)) return;
    if (const int64_t steps = schedule_.sample_categorical("prefetch", {1, 0, 2})) {
      schedule_.prefetch(once_.value_or(first_->mainloop), steps);
    }
  }

  Schedule& schedule_;
  ChainForm form_;
  /// Of the first product, before its column is split.
  ProblemShape problem_;
  TileShape tile_;
  /// The second product's N, or 0.
  int64_t width_ = 0;
  int64_t live_values_ = 1;
  /// Whether A is loaded once for all tiles of the column; and whether there is just one of those.
  bool keeps_a_ = false;
  bool has_whole_rows_ = false;

  std::optional<State> first_;
  std::optional<State> second_;
  std::optional<TiledBlock> store_;
  /// The column's sources that TMA loads, and the bytes of one element of them all.
  std::vector<ColumnSource> sources_;
  int64_t source_element_bytes_ = 0;
  /// The loops that complete a tile of rows, that load A for it, and that walk its column.
  LoopRef per_tile_{};
  std::optional<LoopRef> once_;
  LoopRef columns_{};
};

std::optional<std::string> why_no_wgmma_chain(const Program& program, const Block& head) {
  return why_not_chained(program, head, kWgmmaMaxWidth,
                         [](DType type) { return type == f16 || type == bf16; });
}

}  // namespace
}  // namespace tilewright::warpgroup

namespace tilewright {

std::vector<Tiling> wgmma_chain_tilings(const Target& target) {
  if (!find_intrinsic({"wgmma_rs", {f16}, {warpgroup::kChainStep}})->runs_on(target)) return {};
  return {{"wgmma", "wgmma_chain", warpgroup::why_no_wgmma_chain,
           [](Schedule& schedule, BlockRef head) { warpgroup::ChainTiler(schedule, head).run(); }}};
}

}  // namespace tilewright
