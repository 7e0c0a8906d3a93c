// Multi-level tiling for a CPU, with the levels SSRSRS. It takes an unscheduled sum of products and
// its elementwise consumer, and refuses only a product with no M, N or K.
//
//   for m, n, k:                       for tasks               in parallel: batch, parts of N and M
//     S[m, n] += A[m, k] * B[n, k]       for blocks of N, and of K
//   for m, n:                     ->       pack the block's panels of B
//     Y[m, n] = f(S[m, n])                 for register tiles  along M, then across the panels
//                                            for k: for m, n   unrolled, in vectors
//                                            the epilogue
//
// With several blocks of K, each adds its sums to those in scratch, and the epilogue follows all.

#include "rules/cpu/cpu_tiling.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "intrinsics/intrinsics.h"
#include "rules/common/decisions.h"
#include "rules/common/fusion.h"
#include "rules/common/loops.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/cpu/rules.h"
#include "schedule/queries.h"

namespace tilewright::cpu {
namespace {

constexpr int64_t kCodesInWord = 8;

/// A costly or transposing epilogue reads the sums from scratch, so that its code is not repeated
/// for each register. Returns the block that puts them there, unless blocks of K will.
std::optional<TiledBlock> spill_sums(const State& s, const TiledBlock& epilogue) {
  if (s.group_sum) {
    s.schedule.set_scope(s.group_sum->block, kResult, Scope::kShared);
    return s.group_sum;
  }
  if (s.tile.k == 0 && !is_costly(site_of(s.schedule, epilogue.block)->value) &&
      stored_along(s.schedule, epilogue) == kN) {
    return std::nullopt;
  }
  s.schedule.set_scope(s.products[0], kResult, Scope::kShared);
  if (s.tile.k != 0) return std::nullopt;
  return write_through(s.schedule, s.product(), Scope::kRegister);
}

void attach_epilogue(State& s) {
  Schedule& schedule = s.schedule;
  if (s.tile.k != 0) {
    const BlockRef total = schedule.rfactor(s.levels.block);
    schedule.set_scope(s.products[0], kResult, Scope::kRegister);
    s.spill = tiled_reader(schedule, total, s.product());
  }
  const TiledBlock first = s.spill.value_or(s.epilogue);
  const auto [m, n] = attach_reader(schedule, first, s.group_loop.value_or(s.register_tile_loop));
  unroll_all(schedule, {m});
  vectorize_in_steps(schedule, first.block, n);
  if (!s.spill) return;

  const size_t along = stored_along(schedule, s.epilogue);
  const bool has_k_blocks = s.tile.k != 0 || s.tile.has_block_per_group;
  const LoopRef loop = has_k_blocks || along == kM ? s.block_loop : s.register_tile_loop;
  vectorize_in_steps(schedule, s.epilogue.block,
                     attach_reader(schedule, s.epilogue, loop, along)[along]);
}

void vectorize_register_tile(const State& s) {
  Schedule& schedule = s.schedule;
  const auto [steps, k, m, n] = s.register_loops;
  unroll_all(schedule, {steps, m});
  if (s.instruction_k == 1) {
    schedule.vectorize(n);
    return;
  }
  const int64_t lanes = s.target().lanes();
  const std::vector<LoopRef> vectors = schedule.split(n, {kRest, lanes});
  schedule.reorder({m, vectors[0], vectors[1], k});
  unroll_all(schedule, {vectors[0]});
  const int64_t flags = (s.packings[kM] ? 0 : kVnniGlobalA) + (s.packings[kN] ? 0 : kVnniGlobalB);
  schedule.annotate(schedule.blockize(vectors[1]),
                    {"vnni", {s.types[kM], s.types[kN]}, {lanes, flags}});
}

void tile_as_kernel(State s) {
  s.has_tasks = true;
  offer_split_k(s);
  prepare_blocks(s);
  split_loops(s);
  s.levels.task = has_grouped_rows(s) ? deal_in_turn(s.schedule, s.tile_loops)
                                      : run_in_parallel(s.schedule, s.tile_loops);
  schedule_within_tile(s);
}

Tiling register_tiling(std::string family, std::string name, int64_t instruction_k) {
  const auto why_not = [=](const Program&, const Block& block) -> std::optional<std::string> {
    const auto is_byte = [](const Expr& factor) {
      return factor.type() == i8 || factor.type() == u8;
    };
    const bool has_bytes =
        std::ranges::all_of(*factors_of(block), is_byte) && block.value.type() == i32;
    return instruction_k > 1 && !has_bytes ? lacks_types_of(block) : why_no_contraction(block);
  };
  return {std::move(family), std::move(name), why_not, [=](Schedule& schedule, BlockRef block) {
            tile_as_kernel(start_tiling(schedule, block, instruction_k));
          }};
}

}  // namespace

void order_iterators(State& s) {
  const std::vector<Iterator> iterators = s.site()->iterators;
  std::vector<size_t> inner{s.axes[kM], s.axes[kN]};
  for (size_t i = 0; i < iterators.size(); ++i) {
    if (iterators[i].reduces && i != s.k) inner.push_back(i);
  }
  inner.push_back(s.k);
  permute_iterators(s.schedule, s.products[0], order_ending_in(iterators.size(), inner));
  const size_t batch = iterators.size() - inner.size();
  s.axes = {batch, batch + 1};
  s.k = iterators.size() - 1;
}

int64_t choose_unrolling(const State& s) {
  const int64_t k = s.tile.k != 0 ? s.tile.k : s.site()->iterators.back().extent.divisor();
  std::vector<int64_t> options{1, 2, 4};
  // With a word's codes in straight code, it is loaded once, and each shift is a constant.
  if (reads_packed_words(program_of(s.schedule), s.site()->value) && k % kCodesInWord == 0) {
    return kCodesInWord;
  }
  std::erase_if(options, [&](int64_t n) { return k % (n * s.instruction_k) != 0; });
  return sample_if_several(s.schedule, "unrolled_steps", options);
}

State start_tiling(Schedule& schedule, BlockRef product, int64_t instruction_k) {
  const std::array<Expr, 2> factors = *factors_of(*site_of(schedule, product));
  State s{to_matmul_form(schedule, {product}, {factors[0].type(), factors[1].type()}),
          instruction_k};
  // The axis along which the result is contiguous is the first choice for the lanes.
  std::vector<std::string> options{"second", "first"};
  if (s.axes[kM] > s.axes[kN]) std::ranges::reverse(options);
  if (sample_if_several(schedule, "lanes", options) == "first") swap_operands(s);
  return s;
}

void prepare_blocks(State& s) {
  const BlockRef consumer = accumulate_in_registers(s.schedule, s.sums().block);
  order_iterators(s);
  s.epilogue = tiled_reader(s.schedule, consumer, s.sums());
  choose_tile(s);

  const int64_t k_multiple = s.tile.k != 0 ? s.tile.k : s.instruction_k;
  s.pads_k = s.site()->iterators.back().extent.divisor() % k_multiple != 0;
  add_packings(s);
  // M needs no padding: a tile at the edge skips the rows that it lacks.
  pad_to_tiles(s, {1, s.tile.n}, k_multiple);
  lay_out_panels(s);
  s.spill = spill_sums(s, s.epilogue);
}

void split_loops(State& s) {
  Schedule& schedule = s.schedule;
  const TileShape& tile = s.tile;
  MatmulLoops loops = matmul_loops(s, s.products[0]);
  // A lone task along M gets no loop of its own, so that its tiles follow a range, even a wider
  // one.
  std::vector<int64_t> m_factors{kRest, tile.m};
  if (tile.m_tasks > 1) m_factors.insert(m_factors.begin() + 1, tile.m_tiles);
  std::vector<LoopRef> m = schedule.split(loops.mn[kM], m_factors);
  const auto n = schedule.split(loops.mn[kN], {kRest, 1, tile.blocks, tile.panels, tile.n});
  std::vector<LoopRef> k_blocks;
  if (tile.k != 0) {
    const std::vector<LoopRef> parts = schedule.split(loops.k, {kRest, tile.k});
    k_blocks = {parts[0]};
    loops.k = parts[1];
  }
  if (tile.has_block_per_group) std::swap(k_blocks, loops.groups);
  if (!loops.groups.empty()) s.group_loop = loops.groups[0];
  const auto k = schedule.split(loops.k, {kRest, choose_unrolling(s), s.instruction_k});
  s.tile_loops = chain({loops.batch, {n[0]}});
  if (tile.m_tasks > 1) {
    s.tile_loops.push_back(m.front());
    m.erase(m.begin());
  }
  std::ranges::stable_partition(s.tile_loops,
                                [&](LoopRef loop) { return !is_fixed(schedule, loop); });
  put_in_order(schedule, {{n[1]},
                          s.tile_loops,
                          {n[2]},
                          k_blocks,
                          {m[0], n[3]},
                          loops.groups,
                          loops.window,
                          k,
                          {m[1], n[4]}});

  s.levels = {n[1], s.tile_loops.back(), k_blocks.empty() ? n[2] : k_blocks[0], m[0]};
  s.block_loop = n[2];
  s.register_tile_loop = n[3];
  s.register_loops = {k[1], k[2], m[1], n[4]};
}

void schedule_within_tile(State& s) {
  attach_epilogue(s);
  vectorize_register_tile(s);
  attach_packings(s);
}

}  // namespace tilewright::cpu

namespace tilewright {

std::vector<Tiling> cpu_tilings(const Target& target) {
  std::vector<Tiling> tilings;
  if (target.arch == kAvx2Vnni || target.arch == kAvx512Vnni) {
    tilings.push_back(cpu::register_tiling("vnni", "vnni", kVnniTerms));
  }
  tilings.push_back(cpu::register_tiling("none", "plain", 1));
  return tilings;
}

}  // namespace tilewright
