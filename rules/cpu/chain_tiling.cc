// The tiling of a chain (rules/contraction/chain.h) for a CPU. Both products are transposed, so
// that the chain's rows are their N and lie along the lanes. A row's reductions then combine whole
// vectors, and the operands that all rows share are broadcast from where they lie.
//
//   for tasks                        in parallel: batch, and a few panels of rows
//     pack the panels
//     for tiles of the column        trimmed to a mask
//       convert the shared operands  unless they are read in place
//       for panels                   one register tile wide, and trimmed too
//         the first product          in register tiles, into scratch that stays in L1
//         the blocks on its results, with the rolling update
//         the second product         in register tiles
//     the blocks on whole rows, and the stores
//
// A chain that is not streamable keeps its task's whole rows in L2, and all its blocks but the
// first product follow the loop over the column. It takes sums of floats.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "analysis/contraction.h"
#include "rules/common/decisions.h"
#include "rules/common/fusion.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/chain_steps.h"
#include "rules/cpu/cpu_tiling.h"
#include "rules/cpu/rules.h"
#include "schedule/queries.h"

namespace tilewright::cpu {
namespace {

/// A shorter part of the column spends too much of its time on packing and on its results.
constexpr int64_t kLeastColumnPart = 256;

/// Whether so many whole rows of a chain's values fit L2.
bool holds_rows(const Target& target, int64_t rows, int64_t length) {
  return length <= target.l2_bytes / byte_size(f32) / rows;
}

/// Whether the value computes with the index itself, as a mask does.
bool tests_index(const Expr& value, const Var& index) {
  if (const auto* where = value.as<Where>()) return tests_index(where->inside, index);
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value.as<Index>() != nullptr && mentions(value, index);
  return std::ranges::any_of(apply->operands,
                             [&](const Expr& operand) { return tests_index(operand, index); });
}

State transposed(MatmulForm form) {
  swap_operands(form);
  return {std::move(form)};
}

class CpuChainTiler {
 public:
  CpuChainTiler(Schedule& schedule, BlockRef head)
      : schedule_(schedule), form_(to_chain_form(schedule, head)) {}

  void run() {
    choose_shape();
    choose_parts_of_column();
    first_.emplace(transposed(first_product(form_))).tile = tile_;
    if (auto form = second_product(form_)) second_.emplace(transposed(*form)).tile = tile_;
    pass_values_through_scratch();
    put_rows_last();
    prepare_operands();
    tile_first_product();
    attach_blocks();
    run_tasks_in_parallel();
    attach_packings(*first_);
    if (second_) attach_packings(*second_);
    for (State& operand : transposed_) {
      operand.levels.block = panels_;
      attach_packings(operand);
    }
  }

 private:
  const Target& target() const { return state_of(schedule_).target; }

  void choose_shape() {
    State shape = transposed(first_product(form_));
    shape.problem = problem_shape(shape);
    choose_register_tile(shape);
    tile_ = shape.tile;
    const auto [length, rows] = shape.problem.extents;
    is_streamed_ = form_.chain().is_streamable;

    // Multiples of 8 register tiles are whole vectors, for a copy that runs along the column.
    std::vector<int64_t> widths;
    for (const int64_t tiles : {16, 8, 32, 64}) {
      const int64_t width = std::min(tiles * tile_.m, round_up(length, tile_.m));
      if (std::ranges::count(widths, width) == 0) widths.push_back(width);
    }
    width_ = sample_if_several(schedule_, "width", widths);
    tile_.m_tiles = ceil_div(length, tile_.m);

    const int64_t panels = ceil_div(rows, tile_.n);
    const auto tasks_with = [&](int64_t n) { return shape.problem.batch * ceil_div(panels, n); };
    std::vector<int64_t> options;
    for (const int64_t most : {8, 4, 16, 2, 1}) {
      const int64_t n = ceil_div(panels, ceil_div(panels, most));
      const bool fits = holds_rows(target(), n * tile_.n, is_streamed_ ? shape.problem.k : length);
      const bool is_useful = n == 1 || (fits && tasks_with(n) >= target().processors);
      if (is_useful && std::ranges::count(options, n) == 0) options.push_back(n);
    }
    tile_.panels = sample_if_several(schedule_, "panels", options);
    tasks_ = tasks_with(tile_.panels);
  }

  /// Offered where the rows alone leave cores idle.
  void choose_parts_of_column() {
    const int64_t length = form_.chain().length().range().max;
    if (!is_streamed_) return;
    // A row's sums take one term for each tile.
    std::vector<int64_t> counts{ceil_div(ceil_div(length, width_), kLongestRun)};
    const int64_t wanted = std::min(target().processors / tasks_, length / kLeastColumnPart);
    if (wanted > counts[0]) counts.push_back(wanted);
    const int64_t parts = sample_if_several(schedule_, "split", counts);
    const int64_t part = ceil_div(length, parts);
    is_streamed_ = part > width_;
    if (parts == 1) return;
    // The blocks that combine the parts are left to the later rules.
    for (const ChainBlock& block : split_columns(form_, part)) {
      if (is_in_registers(form_.handle(block))) {
        schedule_.set_scope(form_.handle(block), kResult, Scope::kGlobal);
      }
    }
  }

  bool is_in_registers(BlockRef block) const {
    const BufferId result = site_of(schedule_, block)->target.buffer;
    return program_of(schedule_).buffer(result).scope == Scope::kRegister;
  }

  /// Only the first product's sums stay in registers. A cheap consumer takes them from there.
  void pass_values_through_scratch() {
    if (second_) {
      const Expr weights = operand_value(*second_, second_->products, kN);
      if (weights.as<Access>() == nullptr || needs_cast(*second_, kN)) {
        copy_operand(*second_, second_->products, kN, Scope::kShared);
      }
      if (needs_cast(*second_, kN)) {
        schedule_.hoist_cast(second_->products[0], second_->factors[kN]);
      }
    }
    const Chain chain = form_.chain();
    for (const ChainBlock& block : chain.blocks | std::views::drop(1)) {
      if (is_in_registers(form_.handle(block))) {
        schedule_.set_scope(form_.handle(block), kResult, Scope::kShared);
      }
    }
    const auto consumer = sole_consumer(program_of(schedule_), *first_->site());
    if (consumer && !(*consumer)->combine && !is_costly((*consumer)->value) &&
        loads_of(**consumer).size() == 1) {
      first_->epilogue.block = handle_of(schedule_, (*consumer)->id);
      return;
    }
    schedule_.set_scope(form_.head, kResult, Scope::kShared);
    first_->epilogue.block = schedule_.cache_write(form_.head, Scope::kRegister);
  }

  /// Makes the rows the last axis of every value, and sorts the blocks by where they will run.
  void put_rows_last() {
    const Chain chain = form_.chain();
    order_iterators(*first_);
    for (const ChainBlock& block : chain.blocks | std::views::drop(1)) {
      const BlockRef handle = form_.handle(block);
      const Var row = block.site->iterators[block.rows[form_.m]].var;
      is_uneven_ |= is_streamed_ && block.column && tests_index(block.site->value, row);
      if (is_streamed_ && block.column && !block.site->combine) transpose_operands(block);
      if (&block == chain.second_product()) {
        order_iterators(*second_);
      } else {
        std::vector<size_t> inner{block.rows[form_.m]};
        if (block.column || block.width) {
          inner.insert(inner.begin(), block.column ? *block.column : *block.width);
        }
        permute_iterators(schedule_, handle, order_ending_in(block.site->iterators.size(), inner));
      }
      if (handle == first_->epilogue.block) continue;
      (is_streamed_ && block.column ? streamed_ : finishing_).push_back(handle);
    }
    first_->epilogue = tiled_reader(schedule_, first_->epilogue.block, first_->product());
  }

  /// A tensor that runs along the column would be gathered lane by lane. Where it has whole squares
  /// of words, it is packed as a B is, which transposes those in registers.
  void transpose_operands(const ChainBlock& block) {
    const Iterator& row = block.site->iterators[block.rows[form_.m]];
    const Iterator& column = block.site->iterators[*block.column];
    if (row.extent.divisor() % tile_.n != 0 ||
        std::gcd(column.extent.divisor(), width_) % target().lanes() != 0) {
      return;
    }
    const std::vector<Access> loads = loads_of(*block.site);
    for_each_load(block.site->value, [&](const Access& load, const Guard& guard) {
      const Program& program = program_of(schedule_);
      const Expr value = program.load(load);
      if (program.buffer(load.buffer).role != BufferRole::kInput || byte_size(value.type()) != 4 ||
          !guard.empty() || !block.site->guard.empty() || std::ranges::count(loads, load) != 1 ||
          !mentions(value, row.var) || !runs_along_memory(program, load, column)) {
        return;
      }
      const BlockRef copy = schedule_.reindex(
          form_.handle(block), std::ranges::find(loads, load) - loads.begin(), Scope::kShared);
      const size_t rank = site_of(schedule_, copy)->iterators.size();
      permute_iterators(
          schedule_, copy,
          order_ending_in(rank, {position_in_copy(*block.site, value, block.rows[form_.m]),
                                 position_in_copy(*block.site, value, *block.column)}));
      transposed_.push_back(*first_);
      transposed_.back().packings[kN] = {{copy, {rank - 2, rank - 1}}, &PackingLevels::block};
    });
  }

  void prepare_operands() {
    add_packing_of_b(*first_);
    add_block_packing_of_a(*first_);
    if (second_) {
      second_->problem = problem_shape(*second_);
      choose_tile_rows(*second_);
      add_block_packing_of_a(*second_);
    }
    // The column needs no padding: a register tile at the edge skips what it lacks.
    pad_to_tiles(*first_, {1, tile_.n}, 1);
    lay_out_panels(*first_);
    for (State& operand : transposed_) lay_out_panels(operand);
  }

  /// Each core takes one run of tasks. Where a mask makes later rows longer or shorter, so many
  /// runs take their tasks in turn, unless the batch alone balances the cores.
  int64_t interleaved_tasks(const MatmulLoops& loops) const {
    int64_t ways = is_uneven_ ? target().processors : 1;
    for (const LoopRef loop : loops.batch) {
      ways /= std::gcd(ways, loop_site(schedule_, loop)->extent.divisor());
    }
    return std::min(ways, ceil_div(extent_of(schedule_, loops.mn[kN]), tile_.panels * tile_.n));
  }

  void tile_first_product() {
    State& s = *first_;
    const MatmulLoops loops = matmul_loops(s, form_.head);
    const auto m = schedule_.split(loops.mn[kM], {kRest, width_ / tile_.m, tile_.m});
    const auto n =
        schedule_.split(loops.mn[kN], {kRest, interleaved_tasks(loops), tile_.panels, tile_.n});
    const auto k = schedule_.split(loops.k, {kRest, choose_unrolling(s)});
    s.tile_loops = chain({loops.batch, {n[1], n[0]}});
    // Only the first of fused loops may be dynamic, but uneven rows must not come first.
    std::stable_partition(s.tile_loops.begin(), s.tile_loops.end() - (is_uneven_ ? 1 : 0),
                          [&](LoopRef loop) { return !is_fixed(schedule_, loop); });
    put_in_order(schedule_, {s.tile_loops, {m[0], n[2], m[1]}, k, {m[2], n[3]}});
    rows_ = s.tile_loops.back();
    columns_ = m[0];
    panels_ = n[2];

    const MN<LoopRef> stored = attach_reader(schedule_, s.epilogue, m[1]);
    unroll_all(schedule_, {k[1], m[2], stored[kM]});
    schedule_.vectorize(n[3]);
    vectorize_rows_of({stored[kN]});
  }

  void attach_blocks() {
    const std::vector<BlockSite> placed = blocks_under_rows();
    if (!streamed_.empty()) schedule_.rolling_update(streamed_, panels_);
    if (!finishing_.empty()) schedule_.rolling_update(finishing_, rows_);
    for (const BlockSite& site : blocks_under_rows()) {
      const auto is_it = [&](const BlockSite& other) { return other->id == site->id; };
      if (std::ranges::any_of(placed, is_it)) continue;
      const BlockRef block = handle_of(schedule_, site->id);
      if (second_ && block == second_->products[0]) {
        tile_second_product();
        continue;
      }
      std::vector<LoopRef> loops = schedule_.get_loops(block);
      const NodeId panels = state_of(schedule_).node(panels_);
      const NodeId home = site.is_under(panels) ? panels : state_of(schedule_).node(rows_);
      loops.erase(loops.begin(), loops.end() - std::ssize(site.loops_inside(home)));
      // Each tile of a whole row gets a partial result, which keeps the runs of a sum short.
      if (site->combine && extent_of(schedule_, loops.end()[-2]) > kLongestRun) {
        const std::vector<LoopRef> parts = schedule_.split(loops.end()[-2], {kRest, width_});
        loops.end()[-2] = parts[0];
        loops.insert(loops.end() - 1, parts[1]);
      }
      vectorize_rows_of(loops);
    }
    if (!is_streamed_) return;
    schedule_.trim(columns_);
    if (!loop_site(schedule_, columns_)->guard.empty()) schedule_.trim(panels_);
  }

  std::vector<BlockSite> blocks_under_rows() const {
    return blocks_under(program_of(schedule_), state_of(schedule_).node(rows_));
  }

  /// The last of a block's `loops` runs over rows. The others go inside its panels.
  void vectorize_rows_of(const std::vector<LoopRef>& loops) {
    LoopRef lanes = loops.back();
    if (loop_site(schedule_, lanes)->extent != tile_.n) {
      const std::vector<LoopRef> parts = schedule_.split(lanes, {kRest, tile_.n});
      lanes = parts[1];
      put_in_order(schedule_, {{parts[0]}, {loops.begin(), loops.end() - 1}, {lanes}});
    }
    schedule_.vectorize(lanes);
  }

  void tile_second_product() {
    State& s = *second_;
    const MatmulLoops loops = matmul_loops(s, s.products[0]);
    const auto m = schedule_.split(loops.mn[kM], {kRest, s.tile.m});
    const auto n = schedule_.split(loops.mn[kN], {kRest, tile_.n});
    put_in_order(schedule_, {loops.batch, {n[0], m[0], loops.k, m[1], n[1]}});
    unroll_all(schedule_, {m[1]});
    schedule_.vectorize(n[1]);
  }

  void run_tasks_in_parallel() {
    std::vector<LoopRef> outer = first_->tile_loops;
    const bool keeps_rows = is_uneven_ && !is_fixed(schedule_, rows_);
    if (keeps_rows) outer.pop_back();
    const LoopRef innermost = run_in_parallel(schedule_, outer);
    const LoopRef task = keeps_rows ? rows_ : innermost;
    first_->levels = {.block = task, .m_tile = columns_};
    if (second_) second_->levels.m_tile = is_streamed_ ? columns_ : task;
  }

  Schedule& schedule_;
  ChainForm form_;
  /// The first product's register tile and panels.
  TileShape tile_;
  /// Of a tile of the column.
  int64_t width_ = 0;
  int64_t tasks_ = 0;
  bool is_streamed_ = false;
  /// Whether a mask may leave its rows different amounts of work.
  bool is_uneven_ = false;

  std::optional<State> first_;
  std::optional<State> second_;
  /// Each packs, as its B, a tensor that an elementwise block reads.
  std::vector<State> transposed_;
  /// The blocks that run for each tile of the column, and those that run after the last.
  std::vector<BlockRef> streamed_;
  std::vector<BlockRef> finishing_;
  LoopRef rows_{};
  LoopRef columns_{};
  LoopRef panels_{};
};

}  // namespace
}  // namespace tilewright::cpu

namespace tilewright {

std::vector<Tiling> cpu_chain_tilings(const Target& target) {
  const auto why_not = [=](const Program& program,
                           const Block& block) -> std::optional<std::string> {
    const std::optional<Chain> chain = chain_from(program, locate<Block>(program, block.id));
    if (!chain) return "nothing reduces along its rows";
    for (const ChainBlock* product : {&chain->head(), chain->second_product()}) {
      if (product == nullptr) continue;
      if (product->site->value.type() != f32) return lacks_types_of(*product->site);
      const auto is_empty = [](const Iterator& iterator) { return iterator.extent == 0; };
      if (std::ranges::any_of(product->site->iterators, is_empty)) return "it is empty";
    }
    if (!chain->is_streamable &&
        !cpu::holds_rows(target, target.lanes(), chain->length().range().max)) {
      return "it needs whole rows, and a vector of them does not fit L2";
    }
    if (2 * rows_sharing_operands(*chain) < target.lanes()) {
      return "its rows leave most lanes of a vector idle";
    }
    return why_no_plain_rows(*chain);
  };
  return {{"none", "cpu_chain", why_not,
           [](Schedule& schedule, BlockRef head) { cpu::CpuChainTiler(schedule, head).run(); }}};
}

}  // namespace tilewright
