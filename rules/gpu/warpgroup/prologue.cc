// A product whose one operand has few rows is bound by the loads of the other. So each CTA can
// compute all of that operand for itself, reductions included, while its producer fills the stages:
//
//   for i, k: T[i] += f(X[i, k])            for CTAs
//   for i, k: H[i, k] = g(X[i, k], T[i])      for team: T[i] += ...          to shared memory
//   for i, j, k:                        ->    for thread: H = g(X, T)        wgmma's B, all of K
//     Y[i, j] += H[i, k] * W[j, k]            for tiles of j
//                                               the mainloop, whose stages hold W alone
//                                               the epilogue
//
// A block that another kernel needs too stays out of the prologue.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "analysis/resources.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/rows.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/siblings.h"
#include "rules/gpu/row_team.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// With more rows, the stages are full long before the prologue ends.
constexpr int64_t kMostPrologueRows = 16;
/// The operand must leave this much of shared memory to the stages.
constexpr int64_t kLeastRingBytes = 64 * 1024;
/// Inlining a longer chain of values could make them huge.
constexpr size_t kMostPrologueBlocks = 8;
/// wgmma's least N, and the bytes in a row of the widest swizzle.
constexpr int64_t kLeastWidth = 8;
constexpr int64_t kPanelBytes = 128;
/// The loads that a thread of the prologue has in flight.
constexpr int64_t kPrologueLoads = 16;

/// The points of the spatial iterators that a factor has, if the other has none of them.
std::optional<int64_t> own_rows_of(const Block& product, int64_t factor) {
  const std::array<Expr, 2> factors = *factors_of(product);
  int64_t rows = 1;
  for (const Iterator& iterator : product.iterators) {
    if (iterator.reduces || !mentions(factors.at(factor), iterator.var)) continue;
    if (mentions(factors.at(1 - factor), iterator.var)) return std::nullopt;
    rows = checked_mul(rows, iterator.extent.range().max);
  }
  return rows;
}

/// Whether a team can take each result of the block, if it is a reduction.
bool fits_prologue(const Block& block) {
  if (!block.combine) return true;
  const auto reducing = std::ranges::count_if(block.iterators, &Iterator::reduces);
  return reducing == 1 && block.iterators.size() > 1 && dynamic_iterators(block, true) == 0 &&
         results_of(block) <= kMostPrologueRows && terms_of(block) > 0 &&
         terms_of(block) <= kWarpThreads * kLongestRun;
}

/// The blocks that only this factor of the products needs, from the last to the first.
std::vector<NodeId> blocks_behind(const Schedule& schedule, const std::vector<BlockRef>& products,
                                  int64_t factor) {
  const Program& program = program_of(schedule);
  std::vector<NodeId> taken;
  const auto is_taken = [&](const BlockSite& reader, BufferId buffer) {
    const auto is_it = [&](BlockRef product) {
      return site_of(schedule, product)->id == reader->id;
    };
    if (std::ranges::none_of(products, is_it)) return std::ranges::count(taken, reader->id) != 0;
    bool is_in_other = false;
    for_each_load(factors_of(*reader)->at(1 - factor), [&](const Access& load, const Guard&) {
      is_in_other = is_in_other || load.buffer == buffer;
    });
    return !is_in_other;
  };
  const std::vector<BlockSite> blocks = blocks_of(program);
  for (const BlockSite& block : std::views::reverse(blocks)) {
    const BufferId buffer = block->target.buffer;
    const std::vector<BlockSite> readers = readers_of(program, buffer);
    if (taken.size() < kMostPrologueBlocks && !readers.empty() &&
        program.buffer(buffer).role == BufferRole::kTemporary && is_unscheduled(program, block) &&
        has_plain_target(*block) && fits_prologue(*block) && !is_table(program, buffer) &&
        std::ranges::all_of(readers, [&](const BlockSite& r) { return is_taken(r, buffer); })) {
      taken.push_back(block->id);
    }
  }
  return taken;
}

class PrologueTiler {
 public:
  PrologueTiler(Schedule& schedule, const std::vector<BlockRef>& products, MN<DType> types,
                const Prologue& prologue)
      : schedule_(schedule), s_{to_matmul_form(schedule, products, types)} {
    if (prologue.factor != s_.factors[kN]) swap_operands(s_);
    for (const std::vector<BlockRef>& readers : by_factor(schedule, products, s_.factors[kM])) {
      s_.operands[kM].push_back(add_operand(s_, readers, kM));
    }
    operand_ = copy_operand(s_, products, kN, Scope::kShared);
    s_.problem = problem_shape(s_);
    for (const NodeId id : prologue.blocks) {
      const BlockRef block = handle_of(schedule, id);
      site_of(schedule, block)->combine ? reductions_.push_back(block)
                                        : schedule.compute_inline(block);
    }
  }

  void run() {
    choose_shape();
    const int64_t vector =
        std::gcd(longest_vector(program_of(schedule_), *site_of(schedule_, operand_.block),
                                operand_.axes[1]),
                 kWidestAccessBytes / element_bytes());
    BlockRef consumer{};
    for (const BlockRef product : s_.products)
      consumer = accumulate_in_registers(schedule_, product);
    s_.epilogue = tiled_reader(schedule_, consumer, s_.product());
    choose_sources(s_);
    pad_to_tiles(s_, {tiles_in_cta_ * s_.tile.m(), s_.tile.n}, s_.tile.k);
    split_loops(s_);

    const LoopRef per_cta = make_grid();
    attach_operands(s_);
    attach_epilogue(s_, s_.tile_loops.back());
    attach_resident_operand(per_cta, vector);
    for (const BlockRef reduction : reductions_) attach_reduction(reduction, per_cta);
    s_.reserved_bytes = std::ssize(reductions_) * kAllReduceBytes;
    pipeline_mainloop(s_);
    choose_eviction(s_);
    choose_prefetch(s_);
  }

 private:
  int64_t element_bytes() const { return byte_size(s_.types[kN]); }
  int64_t panel() const { return kPanelBytes / element_bytes(); }

  void choose_shape() {
    TileShape& tile = s_.tile;
    tile.instruction_m = kWgmmaRows;
    tile.instruction_k = kWgmmaDepthBytes / element_bytes();
    tile.n = round_up(s_.problem.extents[kN], kLeastWidth);
    tile.repeats = tile.ctas_per_sm = 1;
    tile.promotes = promotes(program_of(schedule_), {s_.types[kM], s_.types[kN]});
    const int64_t along_m = ceil_div(s_.problem.extents[kM], tile.instruction_m);
    tile.warpgroups =
        sample_fitting(schedule_, "warpgroups", {1, 2}, [&](int64_t n) { return n <= along_m; });
    const auto reserve = [&](int64_t k) {
      s_.reserved_bytes = (tile.n * round_up(s_.problem.k, k) * element_bytes()) +
                          (std::ssize(reductions_) * (kAllReduceBytes + kBoxAlignment));
    };
    // A pipeline has few stages, and these should fill shared memory.
    tile.k =
        sample_fitting(schedule_, "terms", {2 * panel(), panel(), 4 * panel()}, [&](int64_t k) {
          reserve(k);
          return (k == panel() || (!tile.promotes && k < 2 * s_.problem.k)) &&
                 two_stages_fit(s_, k, 1);
        });
    reserve(tile.k);
    tiles_in_cta_ = ceil_div(s_.tiles_along(kM), s_.target().processors);
  }

  /// Returns the last loop on the grid. The last of `tile_loops` then runs over a CTA's tiles.
  LoopRef make_grid() {
    // N has one tile, whose loop stays innermost.
    s_.tile_loops.pop_back();
    const std::vector<LoopRef> parts =
        schedule_.split(s_.tile_loops.back(), {kRest, tiles_in_cta_});
    s_.tile_loops.back() = parts[0];
    for (const LoopRef loop : s_.tile_loops) schedule_.bind(loop, Unit::kGrid);
    s_.tile_loops.push_back(parts[1]);
    return parts[0];
  }

  /// The rows are unrolled innermost, so that they share what depends on K alone, and those of
  /// padding cost next to nothing.
  void attach_resident_operand(LoopRef per_cta, int64_t vector) {
    const auto [across, along] = operand_.axes;
    schedule_.compute_at(operand_.block, per_cta);
    lay_out_rows(schedule_, operand_.block, across, along, panel());
    schedule_.swizzle(operand_.block, kResult, kPanelBytes);
    const std::vector<LoopRef> loops = move_inward(schedule_, operand_.block, {along, across});
    const int64_t threads = s_.tile.warpgroups * kWarpgroupThreads;
    const int64_t steps = ceil_div(extent_of(schedule_, loops[along]), threads * vector);
    const int64_t unrolled =
        std::clamp<int64_t>(kPrologueLoads / (2 * s_.problem.extents[kN]), 1, steps);
    const std::vector<LoopRef> k =
        schedule_.split(loops[along], {kRest, unrolled, threads, vector});
    schedule_.reorder({k[2], k[0], k[1], loops[across], k[3]});
    schedule_.bind(k[2], Unit::kThread);
    unroll_all(schedule_, {k[1], loops[across]});
    if (vector > 1) vectorize_aligned(schedule_, operand_.block, k[3]);
  }

  void attach_reduction(BlockRef partial, LoopRef per_cta) {
    const BlockSite site = site_of(schedule_, partial);
    const Iterator& column = *std::ranges::find_if(site->iterators, &Iterator::reduces);
    // All threads share a lone row, so that all its loads are in flight at once.
    const int64_t threads = s_.tile.warpgroups * kWarpgroupThreads;
    RowTeam team{.threads = results_of(*site) == 1 ? threads : kWarpThreads};
    team.lanes =
        std::gcd(widest_vector(program_of(schedule_), *site, column), column.extent.divisor());
    team.unrolled = std::min(ceil_div(terms_of(*site), team.threads * team.lanes), kPrologueLoads);
    pad_to_whole_steps(schedule_, partial, team.unrolled * team.threads * team.lanes);
    const BlockRef total = factor_by_thread(schedule_, partial, team);
    schedule_.set_scope(total, kResult, Scope::kShared);

    schedule_.compute_at(total, per_cta);
    const LoopsByKind own = loops_by_kind(schedule_, total);
    put_in_order(schedule_, {own.spatial, own.reducing});
    const int64_t teams = std::min(threads / team.threads, results_of(*site));
    const LoopRef per_row = fuse_and_split(schedule_, own.spatial, {teams}).back();
    if (teams > 1) schedule_.bind(per_row, Unit::kWarp);
    schedule_.bind(own.reducing.at(0), Unit::kThread);
    attach_partial_results(schedule_, partial, per_row, team);
  }

  Schedule& schedule_;
  State s_;
  /// The copy that computes B, and the reductions that it needs, from the last to the first.
  OperandCopy operand_;
  std::vector<BlockRef> reductions_;
  int64_t tiles_in_cta_ = 1;
};

}  // namespace

std::optional<Prologue> find_prologue(const Schedule& schedule,
                                      const std::vector<BlockRef>& products, MN<DType> types) {
  const Program& program = program_of(schedule);
  const BlockSite product = site_of(schedule, products[0]);
  if (std::ranges::count_if(product->iterators, &Iterator::reduces) != 1 ||
      dynamic_iterators(*product, /*reduces=*/true) != 0) {
    return std::nullopt;
  }
  for (const int64_t factor : {0, 1}) {
    const std::optional<int64_t> rows = own_rows_of(*product, factor);
    if (!rows || *rows > kMostPrologueRows || by_factor(schedule, products, factor).size() != 1) {
      continue;
    }
    const int64_t bytes =
        round_up(*rows, kLeastWidth) * terms_of(*product) * byte_size(types[factor]);
    if (bytes + kLeastRingBytes > shared_budget(state_of(schedule).target, 1)) continue;
    Prologue prologue{factor, blocks_behind(schedule, products, factor)};
    const auto reduces = [&](NodeId id) { return locate<Block>(program, id)->combine.has_value(); };
    if (std::ranges::any_of(prologue.blocks, reduces)) return prologue;
  }
  return std::nullopt;
}

void tile_with_prologue(Schedule& schedule, const std::vector<BlockRef>& products, MN<DType> types,
                        const Prologue& prologue) {
  PrologueTiler(schedule, products, types, prologue).run();
}

}  // namespace tilewright::warpgroup
