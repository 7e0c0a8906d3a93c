// The tiling of a chain (rules/contraction/chain.h) for mma.sync. Each warp takes some rows along
// their whole column, so that a row's reductions are shuffles and its values stay in registers:
//
//   for tiles of rows                on the grid, or in pairs
//     all threads fetch A            once, if all of K is one stage
//     for tiles of the column        trimmed to a mask, and pipelined
//       all threads fetch both B
//       the first product            or, for a longer K, the pipeline is over its stages
//       the blocks on its results, with the rolling update
//       the second product           with A from registers
//     the blocks on whole rows, and the stores
//
// A chain that is not streamable needs a tile that holds whole rows. It takes 16-bit factors.

#include <algorithm>
#include <memory>

#include "analysis/resources.h"
#include "intrinsics/semantics.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/chain_steps.h"
#include "rules/gpu/chain_grid.h"
#include "rules/gpu/warp/warp_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warp {
namespace {

/// The rows and the columns of one instruction.
constexpr int64_t kChainSquare = 16;
/// The longest K that is fetched as one stage, and the most columns of a tile.
constexpr int64_t kLongestChainSide = 256;
/// For a row's maxima, sums and repairs.
constexpr int64_t kChainRowRegisters = 6;
/// The most that a warp's patch of results takes in shared memory.
constexpr int64_t kChainPatchBytes = 2560;
/// The elements by which a padded row is longer.
constexpr int64_t kChainRowPadding = 8;
/// While one CTA's warps work on the first product's results, another's keep the tensor cores busy.
constexpr int64_t kWantedCtas = 2;

/// The group whose loads transpose what a product's operands need, if one has its types.
const MmaTraits* group_for(const std::vector<MmaTraits>& groups, DType type, MN<bool> is_k_major) {
  const auto found = std::ranges::find_if(groups, [&](const MmaTraits& group) {
    return group.type_of(1) == type && group.is_k_major(kM) == is_k_major[kM] &&
           group.is_k_major(kN) == is_k_major[kN];
  });
  return found == groups.end() ? nullptr : &*found;
}

/// A warp's tile is far wider than high, so it loads one fragment of B at a time, for all its rows.
void split_chain_loops(State& s) {
  split_loops(s);
  const auto repeats = std::ranges::find(s.inner_loops, s.step_loop) + 1;
  s.schedule.reorder({repeats[kN], repeats[kM]});
  s.fragment_loops[kN] = repeats[kN];
}

class WarpChainTiler {
 public:
  WarpChainTiler(Schedule& schedule, BlockRef head, const std::vector<MmaTraits>& groups)
      : schedule_(schedule), groups_(groups), form_(to_chain_form(schedule, head)) {}

  void run() {
    choose_shape();
    const int64_t length = offer_split_columns(form_, tile_.extent(kN), row_tiles(),
                                               target().processors * kWantedCtas);
    has_whole_rows_ = length <= tile_.extent(kN);
    prepare_copies();
    make_loops();
    attach_fragments();
    attach_store();
    if (!has_whole_rows_) schedule_.trim(columns_);
    make_pipeline();
    bind_row_tiles();
  }

 private:
  const Target& target() const { return state_of(schedule_).target; }
  bool has_stages_of_k() const { return tile_.k < problem_.k; }
  int64_t row_tiles() const {
    return problem_.batch * ceil_div(problem_.extents[kM], tile_.extent(kM));
  }

  /// A thread holds one in 32 of a warp's values, and two 16-bit ones in a register. It has one
  /// fragment of B at a time, and so many terms of A.
  bool registers_fit(int64_t repeats, int64_t n, int64_t terms_of_a = kChainSquare) const {
    const int64_t of_rows =
        (((live_values_ * n) + width_) / 2) + (terms_of_a / 4) + kChainRowRegisters;
    return kWorkingRegisters + (kChainSquare / 4) + (repeats * of_rows) <=
           Target::kRegistersPerThread;
  }

  /// With one stage, whose rows are longer by `padding`, whichever way they run.
  bool shared_fits(int64_t warps, int64_t n, int64_t padding = 0) const {
    const auto bytes = [&](int64_t a, int64_t b) {
      return 2 * ((a * b) + (padding * std::max(a, b)));
    };
    return bytes(warps * tile_.warp_extent(kM), tile_.k) + bytes(n, tile_.k) + bytes(n, width_) +
               (warps * kChainPatchBytes) <=
           target().shared_bytes_per_cta;
  }

  /// For each round width, the narrowest that makes as few tiles. Without a second product, the
  /// registers go to a wider tile, which uses each fragment of A more.
  std::vector<int64_t> tile_widths(bool is_streamable) const {
    const int64_t length = problem_.extents[kN];
    if (!is_streamable) return {round_up(length, kChainSquare)};
    std::vector<int64_t> widths;
    for (const int64_t round : {width_ > 64 ? 64 : 128, width_ > 64 ? 128 : 64, 32, 256}) {
      const int64_t n = round_up(ceil_div(length, ceil_div(length, round)), kChainSquare);
      if (std::ranges::count(widths, n) == 0) widths.push_back(n);
    }
    return widths;
  }

  void choose_shape() {
    const Chain chain = form_.chain();
    problem_ = problem_shape(first_product(form_));
    live_values_ = live_values(chain);
    if (const ChainBlock* product = chain.second_product()) {
      width_ = round_up(product->extent(*product->width).range().max, kChainSquare);
    }
    tile_.step = {kChainSquare, kChainSquare};
    tile_.k = problem_.k <= kLongestChainSide ? round_up(problem_.k, kChainSquare)
                                              : schedule_.sample_categorical("terms", {64, 32});
    const std::vector<int64_t> widths = tile_widths(chain.is_streamable);
    const int64_t narrowest = std::ranges::min(widths);
    const int64_t along_m = ceil_div(problem_.extents[kM], kChainSquare);
    // With 32 rows in a warp, each fragment of B serves two instructions.
    const int64_t repeats = tile_.repeats[kM] = sample_fitting(
        schedule_, "row_repeats", {2, 1, 4},
        [&](int64_t n) { return (n == 1 || n < along_m) && registers_fit(n, narrowest); });
    tile_.warps[kM] = sample_fitting(schedule_, "row_warps", {4, 8, 2, 1}, [&](int64_t n) {
      return n / 2 * repeats < along_m && shared_fits(n, narrowest);
    });
    const int64_t n = sample_fitting(schedule_, "width", widths, [&](int64_t each) {
      return registers_fit(repeats, each) && shared_fits(tile_.warps[kM], each);
    });
    tile_.repeats[kN] = n / kChainSquare;
  }

  /// Starts a product's tiling, with copies to shared memory of B, and of A unless it is the
  /// second.
  State start_product(const MatmulForm& form, bool is_second) const {
    MN<bool> is_k_major{};
    for (const size_t axis : {kM, kN}) {
      is_k_major[axis] = (is_second && axis == kM) ||
                         is_stored_k_major(program_of(schedule_), *form.site(), form.factors[axis]);
    }
    State s{form, *group_for(groups_, form.types[kM], is_k_major), chain_structure()};
    s.read_scope = Scope::kShared;
    s.tile = tile_;
    for (const size_t axis : {kM, kN}) {
      s.fetches[axis] = copy_operand(s, s.products, axis,
                                     is_second && axis == kM ? Scope::kRegister : Scope::kShared);
      s.fetches[axis].is_k_major = is_k_major[axis];
    }
    return s;
  }

  void prepare_copies() {
    State& first = first_.emplace(start_product(first_product(form_), /*is_second=*/false));
    if (const std::optional<MatmulForm> form = second_product(form_)) {
      second_.emplace(start_product(*form, /*is_second=*/true));
      second_->tile.repeats[kN] = width_ / kChainSquare;
      second_->tile.k = tile_.extent(kN);
    }
    // A lane has pairs of neighbouring columns, and so of what it loads or stores along them.
    const Chain chain = form_.chain();
    for (const ChainBlock& block : chain.blocks) {
      if (block.column && !block.width)
        assume_vector_alignment(schedule_, form_.handle(block), kAccumulatorPair);
    }
    store_ = tile_store(form_, has_whole_rows_);
    pad_to_tiles(first, {tile_.extent(kM), tile_.extent(kN)}, tile_.k);
    for (const size_t axis : {kM, kN}) add_fragment(first, axis);
    if (!second_) return;
    pad_to_tiles(*second_, {1, width_}, 1);
    add_fragment(*second_, kN);
  }

  void make_loops() {
    State& first = *first_;
    split_chain_loops(first);
    const LoopRef tiles = first.tile_loops.back();
    first.tile_loops.pop_back();
    per_tile_ = first.tile_loops.back();
    if (has_whole_rows_) {
      // The pipeline needs a loop, though it has one iteration.
      const std::vector<LoopRef> parts = schedule_.split(per_tile_, {kRest, 1});
      first.tile_loops.back() = parts[0];
      per_tile_ = parts[1];
    }
    columns_ = has_whole_rows_ ? per_tile_ : tiles;
    attach_chain(form_, columns_, per_tile_, store_ ? std::optional(store_->block) : std::nullopt);
    bind_instructions(first);
    if (!second_) return;
    split_chain_loops(*second_);
    bind_instructions(*second_);
  }

  void attach_fragments() {
    State& first = *first_;
    const bool can_keep_a = !has_whole_rows_ && !has_stages_of_k() &&
                            registers_fit(tile_.repeats[kM], tile_.extent(kN), tile_.k);
    if (can_keep_a && schedule_.sample_branch("rows_in", {"registers", "shared"}) == 0) {
      keep_fragment(first, kM, per_tile_);
    } else {
      attach_fragment(first, kM);
    }
    attach_fragment(first, kN);
    if (second_) attach_fragment(*second_, kN);
  }

  void attach_store() {
    if (!store_) return;
    State s = second_ ? *second_ : *first_;
    s.tile_loops = {per_tile_};
    s.write_scope = sample_if_several(schedule_, "writes", s.group.write_scopes);
    s.from_registers = *store_;
    if (s.write_scope == Scope::kShared) {
      s.from_shared = write_through(schedule_, *store_, Scope::kShared);
    }
    attach_epilogue(s);
  }

  /// The depths that leave room for a second CTA come first. With one stage, each product's B
  /// still arrives while the other product runs.
  int64_t choose_depth(LoopRef loop) const {
    const SharedBytes used = shared_bytes_of(*first_, loop);
    const auto fit = [&](int64_t depth, int64_t ctas) {
      return used.other + (depth * used.per_stage) <= shared_budget(target(), ctas);
    };
    std::vector<int64_t> depths{2, 3, 1};
    if (has_stages_of_k()) depths = {3, 4, 2, 1};
    std::ranges::stable_partition(depths, [&](int64_t n) {
      return fit(n, kWantedCtas) && (n > 1 || (second_ && !has_stages_of_k()));
    });
    return sample_fitting(schedule_, "depth", depths,
                          [&](int64_t n) { return n <= extent_of(schedule_, loop) && fit(n, 1); });
  }

  void make_pipeline() {
    struct Fetch {
      const State& product;
      size_t axis;
      LoopRef loop;
    };
    const LoopRef pipelined = has_stages_of_k() ? first_->mainloop : columns_;
    std::vector<Fetch> fetches{{*first_, kM, has_stages_of_k() ? pipelined : per_tile_},
                               {*first_, kN, pipelined}};
    if (second_) fetches.push_back({*second_, kN, columns_});
    // Padded rows are addressed by immediate offsets alone, which saves one instruction in 14.
    const bool swizzles = !shared_fits(tile_.warps[kM], tile_.extent(kN), kChainRowPadding) ||
                          schedule_.sample_branch("shared_rows", {"padded", "swizzled"}) == 1;
    std::vector<BlockRef> fills;
    for (const auto& [product, axis, loop] : fetches) {
      attach_fetch(product, axis, loop, swizzles);
      spread_fetch(product, axis, /*is_asynchronous=*/true);
      if (loop == pipelined) fills.push_back(product.fetches[axis].block);
    }
    schedule_.pipeline(pipelined, fills, choose_depth(pipelined));
  }

  void bind_row_tiles() {
    const std::vector<LoopRef>& loops = first_->tile_loops;
    if (!has_whole_rows_ && choose_paired_tiles(schedule_, loops.back(), columns_)) {
      schedule_.distribute(loops, row_tiles(), 1);
      schedule_.pair_tiles(loops.back());
      return;
    }
    for (const LoopRef loop : loops) schedule_.bind(loop, Unit::kGrid);
  }

  Schedule& schedule_;
  const std::vector<MmaTraits>& groups_;
  ChainForm form_;
  /// Of the first product, before its column is split.
  ProblemShape problem_;
  TileShape tile_;
  /// The second product's N, or 0.
  int64_t width_ = 0;
  int64_t live_values_ = 1;
  /// Whether one tile has all the columns.
  bool has_whole_rows_ = false;

  std::optional<State> first_;
  std::optional<State> second_;
  std::optional<TiledBlock> store_;
  /// The loops that complete a tile of rows, and that walk its column.
  LoopRef per_tile_{};
  LoopRef columns_{};
};

}  // namespace

const TileStructure& chain_structure() {
  static const TileStructure kStructure({.structure = "SSRRS",
                                         .binds = {Unit::kGrid, Unit::kWarp},
                                         .max_innermost_factor = kLongestChainSide / kChainSquare,
                                         .reads = {Reuse::Need::kMust, {3}},
                                         .writes = {Reuse::Need::kMay, {2}}});
  return kStructure;
}

Tiling chain_tiling(std::vector<MmaTraits> variants) {
  const auto groups = std::make_shared<const std::vector<MmaTraits>>(std::move(variants));
  const auto why_not = [groups](const Program& program, const Block& head) {
    return why_not_chained(program, head, kLongestChainSide, [&](DType type) {
      return byte_size(type) == 2 && group_for(*groups, type, {true, true}) != nullptr;
    });
  };
  return {"mma", "mma_chain", why_not, [groups](Schedule& schedule, BlockRef head) {
            WarpChainTiler(schedule, head, *groups).run();
          }};
}

}  // namespace tilewright::warp
