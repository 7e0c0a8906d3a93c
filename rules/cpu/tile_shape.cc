// The shapes of the register tile, the cache blocks and the tasks, decided in that order.

#include <algorithm>

#include "ir/target.h"
#include "rules/common/decisions.h"
#include "rules/cpu/cpu_tiling.h"

namespace tilewright::cpu {
namespace {

/// Each row of A needs an address, and x86-64 has 16 general registers.
constexpr int64_t kMostTileRows = 16;
/// More tasks than this for each core only repeat the packing.
constexpr int64_t kMostTasksPerCore = 8;
/// A block of K is a multiple of this, so that it is whole vectors of any type.
constexpr int64_t kBlockKMultiple = 64;
/// With fewer steps in a block, adding its sums to the earlier ones takes too large a share.
constexpr int64_t kFewestBlockSteps = 128;

/// Moves the first option that is at least `fair`, or else the last, to the front.
std::vector<int64_t> with_first(std::vector<int64_t> ascending, int64_t fair) {
  const auto first = std::min(std::ranges::lower_bound(ascending, fair), ascending.end() - 1);
  std::rotate(ascending.begin(), first, first + 1);
  return ascending;
}

/// Beside the accumulators stand one step's vectors of B, and a broadcast value of A.
int64_t most_rows(const State& s, int64_t vectors) {
  // Only a fused multiply-add, and VNNI on u8 by i8, need no second register for each operand.
  const bool is_one_instruction =
      s.instruction_k > 1 ? s.types[kM] != s.types[kN] : is_float(s.site()->value.type());
  const int64_t operands = (vectors + 1) * (is_one_instruction ? 1 : 2);
  return std::min(
      {(s.target().vector_registers - operands) / vectors, kMostTileRows, s.problem.extents[kM]});
}

/// Of B, for one register tile and that K.
int64_t panel_bytes(const State& s, int64_t k) {
  const int64_t groups = s.tile.has_block_per_group ? 1 : s.problem.groups;
  return checked_mul(ceil_div(k, s.instruction_k) * s.tile.n * 4, s.problem.window * groups);
}

/// A register tile can take all the groups if their panel fits three quarters of L2.
void choose_group_blocks(State& s) {
  const bool fits = 4 * panel_bytes(s, s.problem.k) <= 3 * s.target().l2_bytes;
  s.tile.has_block_per_group =
      !fits || s.schedule.sample_branch("groups", {"in_tile", "as_blocks"}) == 1;
}

/// Offers blocks of K whose panel fits three quarters of L2, down to the first that fits L1.
void choose_k(State& s) {
  std::vector<int64_t> options;
  for (int64_t k = s.problem.k, parts = 2;; parts *= 2) {
    const int64_t next = round_up(ceil_div(s.problem.k, parts), kBlockKMultiple);
    const bool is_last = panel_bytes(s, k) <= s.target().l1_bytes || next >= k ||
                         next * s.problem.window < kFewestBlockSteps * s.instruction_k;
    if (is_last || 4 * panel_bytes(s, k) <= 3 * s.target().l2_bytes) options.push_back(k);
    if (is_last) break;
    k = next;
  }
  const int64_t k = sample_if_several(s.schedule, "terms", options);
  s.tile.k = k == s.problem.k ? 0 : k;
}

/// Among how many tasks `tiles` are divided, where there are `others` along the other axes.
int64_t choose_tasks(const State& s, std::string_view name, int64_t tiles, int64_t others) {
  if (!s.has_tasks) return 1;
  const int64_t cores = s.target().processors;
  std::vector<int64_t> options{1};
  for (int64_t n = 2; n <= tiles && n * others <= kMostTasksPerCore * cores; ++n) {
    // Any other count leaves cores idle in the last round.
    const bool is_round =
        cores % n == 0 || (n % cores == 0 && kMostTasksPerCore % (n / cores) == 0);
    const bool shortens_tasks = ceil_div(tiles, n) < ceil_div(tiles, options.back());
    if ((is_round || n == tiles) && shortens_tasks) options.push_back(n);
  }
  return sample_if_several(s.schedule, name, with_first(options, ceil_div(cores, others)));
}

/// A block's panels stay in L2 while all tiles along M pass over them. Each option is at least half
/// as large again as the one before.
void choose_panels(State& s, int64_t tiles) {
  const int64_t bytes = panel_bytes(s, s.tile.k == 0 ? s.problem.k : s.tile.k);
  const int64_t l2_bytes = s.target().l2_bytes;
  std::vector<int64_t> options{1};
  for (int64_t n = 2; n <= tiles && n * bytes <= l2_bytes; ++n) {
    if (tiles % n == 0 && 2 * n >= 3 * options.back()) options.push_back(n);
  }
  s.tile.panels =
      sample_if_several(s.schedule, "panels", with_first(options, l2_bytes / 4 / bytes));
  s.tile.blocks = tiles / s.tile.panels;
}

}  // namespace

void choose_tile_rows(State& s) {
  const int64_t most = std::max<int64_t>(most_rows(s, s.tile.n / s.target().lanes()), 1);
  std::vector<int64_t> options;
  for (int64_t n = most; 2 * n > most; --n) options.push_back(n);
  s.tile.m = sample_if_several(s.schedule, "tile_rows", options);
}

void choose_register_tile(State& s) {
  const Target& target = s.target();
  std::vector<int64_t> options{1, 2, 3, 4, 6, 8};
  std::erase_if(options, [&](int64_t n) {
    // With fewer than three rows, loading B takes longer than multiplying by it.
    return n > 1 && (n > ceil_div(s.problem.extents[kN], target.lanes()) ||
                     most_rows(s, n) < std::min<int64_t>(s.problem.extents[kM], 3));
  });
  const int64_t vectors =
      sample_if_several(s.schedule, "vectors", with_first(options, target.vector_registers / 8));
  s.tile.n = vectors * target.lanes();
  choose_tile_rows(s);
}

void choose_tile(State& s) {
  s.problem = problem_shape(s);
  choose_register_tile(s);
  s.group_sum ? choose_group_blocks(s) : choose_k(s);
  const int64_t n_tiles = ceil_div(s.problem.extents[kN], s.tile.n);
  const int64_t m_tiles = ceil_div(s.problem.extents[kM], s.tile.m);
  const int64_t n_tasks = choose_tasks(s, "column_tasks", n_tiles, s.problem.batch);
  const int64_t m_tasks = choose_tasks(s, "row_tasks", m_tiles, s.problem.batch * n_tasks);
  s.tile.m_tiles = ceil_div(m_tiles, m_tasks);
  s.tile.m_tasks = ceil_div(m_tiles, s.tile.m_tiles);
  choose_panels(s, ceil_div(n_tiles, n_tasks));
}

}  // namespace tilewright::cpu
