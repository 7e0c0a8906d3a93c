// The tile's shape and the cluster's, decided from the instruction outward. Only choices that still
// fit the SM, and that the problem can fill, are offered.

#include <algorithm>
#include <cmath>

#include "analysis/resources.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "rules/common/decisions.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// Registers for the part of the result that is on its way out.
constexpr int64_t kEpilogueRegisters = 16;
/// The shared memory that the stages must leave to each consumer's epilogue.
constexpr int64_t kLeastEpilogueBytes = 4096;
/// A stage starts on a whole pattern of the widest swizzle.
constexpr int64_t kSwizzledStage = 1024;
/// From this N on, a balanced tile's width moves in granules that are twice as large.
constexpr int64_t kWideTile = 192;

/// A cluster stays within one GPC, so sizes of 5 to 7 would leave a sixth of the SMs idle, or more.
constexpr auto kClusterShapes = std::to_array<MN<int64_t>>({{2, 1},
                                                            {1, 2},
                                                            {1, 1},
                                                            {2, 2},
                                                            {4, 1},
                                                            {1, 4},
                                                            {3, 1},
                                                            {1, 3},
                                                            {4, 2},
                                                            {2, 4},
                                                            {8, 1},
                                                            {1, 8}});

/// ptxas wants one instruction's accumulators within the registers at launch, and all of them must
/// fit in what setmaxnreg then gives a consumer. Promotion takes a second set.
bool accumulators_fit(const State& s, int64_t n, int64_t ctas_per_sm, int64_t values) {
  const ThreadRoles threads{s.tile.consumers() * kWarpgroupThreads, kWarpgroupThreads};
  const RegisterBudget budget = threads.budget(ctas_per_sm);
  const int64_t sums = s.tile.instruction_m * n / kWarpgroupThreads;
  const int64_t sets =
      std::max<int64_t>(s.tile.promotes ? 2 : 1, values) * std::ssize(s.products) * s.tile.repeats;
  // A thread has two of a stage's decoded elements in each register.
  const int64_t fragments =
      std::ssize(s.decoded) * s.tile.repeats * std::max(s.tile.k, kPreparedTerms) / 4;
  return sums + kInstructionRegisters <= budget.at_launch &&
         sets * sums + group_registers(s, n) + kWorkingRegisters +
                 std::max(kEpilogueRegisters, fragments) <=
             budget.consumer;
}

/// Widest first. An N is dropped if a narrower one makes as few tiles, unless it is a round one
/// with little padding.
std::vector<int64_t> useful_widths(const State& s, const std::vector<int64_t>& all) {
  // The rows of an N-major B must be whole swizzle patterns, of which the narrowest has 32 bytes.
  const bool is_k_major = std::ranges::all_of(s.operands[kN], &OperandCopy::is_k_major);
  const int64_t step = is_k_major ? 1 : 32 / byte_size(s.types[kN]);
  const int64_t length = s.problem.extents[kN];
  const int64_t most_padding = std::max(length / 2, kWgmmaRows);
  std::vector<int64_t> widths;
  for (const int64_t n : all) {
    if (n % step != 0) continue;
    const bool saves_a_tile =
        widths.empty() || ceil_div(length, widths.front()) > ceil_div(length, n);
    const bool is_round =
        n % 32 == 0 && n <= length && round_up(length, n) - length <= most_padding;
    if (saves_a_tile || is_round) widths.insert(widths.begin(), n);
  }
  return widths;
}

}  // namespace

IntrinsicName instruction_of(const State& s, int64_t n) {
  return MmaTypes{s.types[kM], s.types[kN]}.instruction(
      s.operands[kM].empty() || !s.decoded.empty() ? "wgmma_rs" : "wgmma", {n});
}

int64_t stage_bytes(const State& s, int64_t k) {
  const int64_t rows = (s.decoded.empty() ? std::ssize(s.operands[kM]) * s.tile.m() : 0) +
                       (std::ssize(s.operands[kN]) * s.tile.n);
  int64_t bytes = (rows * k * byte_size(s.types[kM])) + kBarrierBytesPerSlot;
  for (const DecodedOperand& operand : s.decoded) {
    const double fetched = operand.stage_bytes * static_cast<double>(s.tile.m() * k);
    bytes += round_up(std::llround(fetched), kSwizzledStage);
  }
  return bytes;
}

bool two_stages_fit(const State& s, int64_t k, int64_t ctas_per_sm) {
  return s.reserved_bytes + (2 * stage_bytes(s, k)) + source_bytes(s) +
             (s.tile.consumers() * kLeastEpilogueBytes) <=
         shared_budget(s.target(), ctas_per_sm);
}

void choose_tile(State& s, const std::optional<RowNeeds>& rows) {
  Schedule& schedule = s.schedule;
  const ProblemShape& problem = s.problem;
  const std::vector<int64_t> widths = wgmma_widths(MmaTypes{s.types[kM], s.types[kN]}.sum());
  const IntrinsicPtr instruction = find_intrinsic(instruction_of(s, widths.back()));
  const std::vector<Index>& a_shape = instruction->meaning.buffers.at(1)->shape;
  TileShape& tile = s.tile;
  tile.instruction_m = *a_shape[0].as_constant();
  tile.instruction_k = *a_shape[1].as_constant();
  tile.promotes = promotes(program_of(schedule), {s.types[kM], s.types[kN]});
  choose_group_stage(s);

  const int64_t values = rows ? rows->values : 1;
  const auto tiles_of = [&](int64_t n) { return ceil_div(problem.extents[kN], n); };
  const auto fits = [&](int64_t n) {
    // The warpgroups of a ping-pong do not wait for other CTAs.
    return accumulators_fit(s, n, 1, values) &&
           (!rows ||
            tiles_of(n) <= (rows->in_cluster && tile.ping_pong > 1 ? 1 : rows->most_tiles));
  };
  std::vector<int64_t> useful = useful_widths(s, widths);
  keep_aligned_widths(s, useful);
  if (rows)
    std::ranges::stable_sort(useful, {}, [&](int64_t n) { return std::pair(tiles_of(n), n); });
  tile.repeats = 1;
  const auto leaves_a_width = [&](int64_t& choice, int64_t value) {
    choice = value;
    return !rows || std::ranges::any_of(useful, fits);
  };

  // No warpgroup, and no repeat, is to compute padding alone.
  const int64_t along_m = ceil_div(problem.extents[kM], tile.instruction_m);
  // Ping-pong overlaps two tiles, so each SM needs two, if only of 64 x 64.
  const int64_t small_tiles =
      problem.batch * along_m * ceil_div(problem.extents[kN], tile.instruction_m);
  const bool may_take_turns = !tile.promotes && !s.group_sum &&
                              small_tiles >= 2 * s.target().processors && (!rows || along_m > 1);
  // Reducing a tile takes long, and only a ping-pong hides that.
  const bool wants_turns = may_take_turns && rows && !rows->in_cluster;
  const auto pick = [&](std::string_view name, const std::vector<int64_t>& options, int64_t& choice,
                        const auto& is_filled) {
    choice = sample_fitting(schedule, name, options,
                            [&](int64_t n) { return is_filled(n) && leaves_a_width(choice, n); });
  };
  pick("warpgroups", {wants_turns ? 1 : 2, wants_turns ? 2 : 1, 3, 4}, tile.warpgroups,
       [&](int64_t n) { return n <= along_m; });
  if (tile.warpgroups == 1 && may_take_turns) {
    pick("turns", {2, 1}, tile.ping_pong, [](int64_t) { return true; });
  }
  const bool stacks = wants_turns && tile.ping_pong > 1;
  pick("repeats", {stacks ? 2 : 1, stacks ? 1 : 2}, tile.repeats,
       [&](int64_t n) { return (n - 1) * tile.warpgroups < along_m; });
  tile.n = sample_fitting(schedule, "width", useful, fits);

  // A row of 128 bytes is one line of L2, and fills the widest swizzle.
  const int64_t row = 128 / byte_size(s.types[kM]);
  std::vector<int64_t> lengths{row, 2 * row, 4 * row, row / 2, row / 4};
  if (!s.decoded.empty()) lengths.push_back(3 * row);
  if (s.group_stage) lengths = {*s.group_stage};
  tile.k = sample_fitting(schedule, "terms", lengths, [&](int64_t k) {
    const bool is_half_filled = k == tile.instruction_k || k < 2 * problem.k;
    // Shorter rows mean more TMA requests and barriers for the same bytes. They make up for it
    // only by the padding that they save, where all of K is a few stages.
    // Beside a cluster's fetched rows, they also keep more of the few stages in flight.
    const bool is_worthwhile =
        k >= row || problem.k <= 5 * k || (rows && rows->in_cluster && 2 * k == row);
    const bool is_exact = !tile.promotes || k <= instruction->exact_terms;
    if (!s.decoded.empty()) {
      tile.k = k;
      const bool divides = k == kPreparedTerms || (k > kPreparedTerms && problem.k % k == 0);
      if (!divides || !accumulators_fit(s, tile.n, 1, values)) return false;
    }
    return is_half_filled && is_worthwhile && is_exact && two_stages_fit(s, k, 1);
  });
  // A second CTA and ping-pong hide the same epilogue, so they are not combined.
  tile.ctas_per_sm = sample_fitting(schedule, "resident", {1, 2}, [&](int64_t ctas) {
    return ctas * tile.ping_pong <= 2 && accumulators_fit(s, tile.n, ctas, values) &&
           two_stages_fit(s, tile.k, ctas);
  });
}

/// Over a range of N, each launch may narrow the tiles by multiples of wgmma's least N.
void choose_balance(State& s) {
  const int64_t step = wgmma_widths(MmaTypes{s.types[kM], s.types[kN]}.sum()).front();
  TileShape& tile = s.tile;
  // A kernel has code for only a few widths, and these should reach down to about half the tile's.
  const int64_t granule = tile.n >= kWideTile && tile.n % (2 * step) == 0 ? 2 * step : step;
  const bool is_ranged = !s.site()->iterators[s.axes[kN]].extent.as_constant();
  // Only wgmma follows the narrowed N, and not the ordinary code that promotes its sums.
  if (!is_ranged || tile.n == granule || tile.promotes || s.group_sum) return;
  // A box of a narrowed tile may start anywhere, and so cross a seam.
  if (has_seams_across(s, kN)) return;
  if (s.schedule.sample_branch("tiles", {"whole", "balanced"}) == 1) tile.granule = granule;
}

bool fill_clusters(int64_t tiles, int64_t ctas) { return 4 * tiles >= 3 * round_up(tiles, ctas); }

/// CTAs whose tiles lie along M need the same tile of B, and those along N the same of A. In a
/// cluster, each loads a part of that tile and multicasts it.
void choose_cluster(State& s) {
  const MN<bool> shares{s.tiles_along(kM) > 1 && is_loaded_by_tma(s, kN),
                        s.tiles_along(kN) > 1 && is_loaded_by_tma(s, kM)};
  const auto fits = [&](size_t axis, int64_t ctas) {
    return ctas == 1 || (shares[axis] && fill_clusters(s.tiles_along(axis), ctas) &&
                         can_multicast(s, 1 - axis, ctas));
  };
  std::vector<MN<int64_t>> shapes;
  std::vector<std::string> names;
  for (const auto& [m, n] : kClusterShapes) {
    if (m * n > s.target().max_cluster || !fits(kM, m) || !fits(kN, n)) continue;
    shapes.push_back({m, n});
    names.push_back(fmt::format("{}x{}", m, n));
  }
  s.cluster = shapes[s.schedule.sample_branch("cluster", names)];
}

}  // namespace tilewright::warpgroup
