// The levels are SSRSRS:
//
//   for tasks                       in parallel: the batch, and parts of the columns and the rows
//     for blocks of columns
//       for blocks of terms
//         pack the block's panels
//         for register tiles        down the rows, then across the panels
//           for terms
//             for rows, lanes         unrolled, in vectors
//           the epilogue, or with several blocks of terms: add the sums to those in scratch
//       the epilogue of those

#include "rules/cpu_tiling.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "intrinsics/intrinsics.h"
#include "rules/accumulator.h"
#include "rules/contraction_map.h"
#include "rules/cpu_loops.h"
#include "rules/cpu_packing.h"
#include "rules/cpu_tile.h"
#include "rules/decisions.h"
#include "rules/epilogue.h"
#include "rules/fusion.h"
#include "rules/loop_order.h"
#include "rules/warp_split.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

class PanelTiler {
 public:
  PanelTiler(Schedule& schedule, BlockRef product, bool uses_vnni)
      : schedule_(schedule), product_{product}, unit_terms_(uses_vnni ? kVnniTerms : 1) {}

  void run() {
    const TiledBlock finish = map_to_registers();
    const CpuProblem problem = describe();
    tile_ = choose_cpu_tile(schedule_, problem);
    const int64_t terms_multiple = tile_.terms != 0 ? tile_.terms : unit_terms_;
    const bool pads_terms = site()->iterators.back().extent.divisor() % terms_multiple != 0;
    const int64_t column_tiles = tile_.blocks * tile_.panels;
    ColumnFactor columns(schedule_, {product_.block, lanes_factor_, product_.columns, unit_terms_,
                                     pads_terms, tile_.row_tasks, tile_.row_tiles});
    RowFactor rows(schedule_,
                   {product_.block, 1 - lanes_factor_, product_.rows, unit_terms_, pads_terms,
                    ceil_div(problem.columns, column_tiles * tile_.columns), column_tiles});

    // The rows need no padding: a tile at the edge skips those that it lacks.
    std::vector<int64_t> multiples(site()->iterators.size(), 1);
    multiples[product_.columns] = tile_.columns;
    multiples.back() = terms_multiple;
    schedule_.pad(product_.block, multiples);
    columns.lay_out(tile_.columns);

    const std::optional<TiledBlock> stage = stage_sums(finish);
    tile_loops();
    attach_epilogue(finish, stage);
    run_in_registers(rows.is_in_place());
    columns.attach(levels_);
    rows.attach(levels_);
  }

 private:
  BlockSite site() const { return site_of(schedule_, product_.block); }

  /// Orders the iterators as CpuFactor says, and the axes of the sums with them. Returns the block
  /// that reads those.
  TiledBlock map_to_registers() {
    const std::array<Expr, 2> factors = *factors_of(*site());
    types_ = {factors[0].type(), factors[1].type()};
    const Contraction contraction =
        map_contraction(schedule_, product_.block, types_[0], types_[1]);
    // The iterator along which the result is contiguous is the first choice for the lanes.
    std::vector<std::string> options{"second", "first"};
    if (contraction.first > contraction.second) std::swap(options[0], options[1]);
    lanes_factor_ = sample_word(schedule_, "lanes", options) == "first" ? 0 : 1;
    const std::array sides{contraction.first, contraction.second};
    std::vector<size_t> inner{sides.at(1 - lanes_factor_), sides.at(lanes_factor_)};
    const size_t terms = split_sum(schedule_, product_.block, contraction.terms);
    const BlockRef finish = accumulate_in_registers(schedule_, product_.block);

    const std::vector<Iterator> iterators = site()->iterators;
    for (size_t i = 0; i < iterators.size(); ++i) {
      if (iterators[i].reduces && i != terms) inner.push_back(i);
    }
    inner.push_back(terms);
    permute_iterators(schedule_, product_.block, order_ending_in(iterators.size(), inner));
    product_.rows = iterators.size() - inner.size();
    product_.columns = product_.rows + 1;
    return tiled_reader(schedule_, finish, product_);
  }

  CpuProblem describe() const {
    const BlockSite block = site();
    const auto length_of = [&](size_t i) { return block->iterators[i].extent.range().max; };
    CpuProblem problem{length_of(product_.rows), length_of(product_.columns),
                       length_of(block->iterators.size() - 1)};
    problem.window = terms_of(*block) / problem.terms;
    problem.batch = results_of(*block) / problem.rows / problem.columns;
    problem.unit_terms = unit_terms_;
    // Only VNNI on u8 by i8 needs no second register; nor does a fused multiply-add.
    const bool is_one_instruction =
        unit_terms_ > 1 ? types_[0] != types_[1] : is_float(block->value.type());
    problem.registers_per_vector = is_one_instruction ? 1 : 2;
    return problem;
  }

  /// A costly epilogue reads the sums from scratch, so that its code is not repeated for each
  /// register. Returns the block that puts them there.
  std::optional<TiledBlock> stage_sums(const TiledBlock& finish) {
    if (tile_.terms == 0 && !is_costly(site_of(schedule_, finish.block)->value) &&
        !stores_along_rows(schedule_, finish)) {
      return std::nullopt;
    }
    schedule_.set_scope(product_.block, kResult, Scope::kShared);
    if (tile_.terms != 0) return std::nullopt;
    return tiled_reader(schedule_, schedule_.cache_write(product_.block, Scope::kRegister),
                        product_);
  }

  void tile_loops() {
    const std::vector<LoopRef> loops = schedule_.get_loops(product_.block);
    const auto rows = loops.begin() + static_cast<ptrdiff_t>(product_.rows);
    std::vector<LoopRef> tasks(loops.begin(), rows);
    const std::vector<LoopRef> window(rows + 2, loops.end() - 1);
    // A task with all the rows does not count them, so its loop follows a range, even a wider one.
    std::vector<int64_t> row_factors{kRest, tile_.rows};
    if (tile_.row_tasks > 1) row_factors.insert(row_factors.begin() + 1, tile_.row_tiles);
    std::vector<LoopRef> i = schedule_.split(loops[product_.rows], row_factors);
    const std::vector<LoopRef> j = schedule_.split(
        loops[product_.columns], {kRest, 1, tile_.blocks, tile_.panels, tile_.columns});
    std::vector<LoopRef> term_blocks;
    LoopRef steps = loops.back();
    if (tile_.terms != 0) {
      const std::vector<LoopRef> parts = schedule_.split(steps, {kRest, tile_.terms});
      term_blocks = {parts[0]};
      steps = parts[1];
    }
    const std::vector<LoopRef> k = schedule_.split(steps, {kRest, choose_unrolling(), unit_terms_});
    tasks.push_back(j[0]);
    if (tile_.row_tasks > 1) {
      tasks.push_back(i.front());
      i.erase(i.begin());
    }
    std::ranges::stable_partition(tasks, [&](LoopRef loop) { return !is_fixed(schedule_, loop); });
    put_in_order(
        schedule_,
        {{j[1]}, tasks, {j[2]}, term_blocks, {i[0], j[3]}, window, {k[0], k[1], k[2], i[1], j[4]}});

    levels_ = {j[1], run_in_parallel(schedule_, tasks), term_blocks.empty() ? j[2] : term_blocks[0],
               i[0]};
    per_columns_ = j[2];
    per_tile_ = j[3];
    registers_ = {k[1], k[2], i[1], j[4]};
  }

  int64_t choose_unrolling() {
    const int64_t terms =
        tile_.terms != 0 ? tile_.terms : site()->iterators.back().extent.divisor();
    std::vector<int64_t> options{1, 2, 4};
    std::erase_if(options, [&](int64_t n) { return terms % (n * unit_terms_) != 0; });
    return sample_if_several(schedule_, "unrolled_steps", options);
  }

  void attach_epilogue(const TiledBlock& finish, std::optional<TiledBlock> stage) {
    if (tile_.terms != 0) {
      const BlockRef total = schedule_.rfactor(levels_.block);
      schedule_.set_scope(product_.block, kResult, Scope::kRegister);
      stage = tiled_reader(schedule_, total, product_);
    }
    const TiledBlock& first = stage ? *stage : finish;
    schedule_.reverse_compute_at(first.block, per_tile_);
    std::vector<LoopRef> loops = own_loops(schedule_, first.block);
    move_inward(schedule_, loops, {first.rows, first.columns});
    unroll_all(schedule_, {loops[first.rows]});
    vectorize_in_steps(schedule_, first.block, loops[first.columns]);
    if (!stage) return;

    const bool is_transposed = stores_along_rows(schedule_, finish);
    schedule_.reverse_compute_at(finish.block,
                                 tile_.terms != 0 || is_transposed ? per_columns_ : per_tile_);
    loops = own_loops(schedule_, finish.block);
    const size_t along = is_transposed ? finish.rows : finish.columns;
    move_inward(schedule_, loops, {is_transposed ? finish.columns : finish.rows, along});
    vectorize_in_steps(schedule_, finish.block, loops[along]);
  }

  void run_in_registers(bool rows_are_in_place) {
    const auto [steps, terms, rows, columns] = registers_;
    unroll_all(schedule_, {steps, rows});
    if (unit_terms_ == 1) {
      schedule_.vectorize(columns);
      return;
    }
    const int64_t lanes = state_of(schedule_).target.lanes();
    const std::vector<LoopRef> vectors = schedule_.split(columns, {kRest, lanes});
    schedule_.reorder({rows, vectors[0], vectors[1], terms});
    unroll_all(schedule_, {vectors[0]});
    schedule_.annotate(schedule_.blockize(vectors[1]),
                       {"vnni",
                        {types_.at(1 - lanes_factor_), types_.at(lanes_factor_)},
                        {lanes, rows_are_in_place ? 1 : 0}});
  }

  Schedule& schedule_;
  /// Its columns run along the lanes.
  TiledBlock product_;
  int64_t unit_terms_;
  std::array<DType, 2> types_{};
  int64_t lanes_factor_ = 1;
  CpuTile tile_;

  PackingLevels levels_;
  LoopRef per_columns_{};
  LoopRef per_tile_{};
  /// The loops that end up as straight code: steps, a step's terms, rows and columns.
  std::array<LoopRef, 4> registers_{};
};

std::optional<std::string> why_not_plain(const Program& /*program*/, const Block& block) {
  const std::array<Expr, 2> factors = *factors_of(block);
  return why_no_contraction(block, factors[0].type(), factors[1].type(), block.value.type());
}

std::optional<std::string> why_not_vnni(const Program& program, const Block& block) {
  const auto is_byte = [](const Expr& factor) {
    return factor.type() == i8 || factor.type() == u8;
  };
  if (!std::ranges::all_of(*factors_of(block), is_byte) || block.value.type() != i32) {
    return lacks_types_of(block);
  }
  return why_not_plain(program, block);
}

}  // namespace

std::vector<Tiling> cpu_tilings(const Target& target) {
  const auto tiler = [](bool uses_vnni) {
    return
        [=](Schedule& schedule, BlockRef block) { PanelTiler(schedule, block, uses_vnni).run(); };
  };
  std::vector<Tiling> tilings;
  if (target.arch == kAvx2Vnni || target.arch == kAvx512Vnni) {
    tilings.push_back({"vnni", "vnni", why_not_vnni, tiler(true)});
  }
  tilings.push_back({"none", "plain", why_not_plain, tiler(false)});
  return tilings;
}

}  // namespace tilewright
