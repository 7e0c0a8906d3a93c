#include "rules/tile_choice.h"

#include "analysis/resources.h"
#include "intrinsics/intrinsics.h"
#include "schedule/state.h"

namespace tilewright {
namespace {

/// Registers for the part of the result that is on its way out.
constexpr int64_t kEpilogueRegisters = 16;
/// What is left of shared memory for staging the result, at the least, when a ring is sized.
constexpr int64_t kLeastStagingBytes = 4096;

bool sums_fit(const TileChoice& tile, int64_t width, int64_t resident) {
  const ThreadRoles threads{tile.consumers() * kWarpgroupThreads, kWarpgroupThreads};
  const RegisterBudget budget = threads.budget(resident);
  const int64_t sums = tile.unit_rows * width / kWarpgroupThreads;
  const int64_t sets = (tile.promotes ? 2 : 1) * tile.operands.products * tile.repeats;
  return sums + kInstructionRegisters <= budget.at_launch &&
         sets * sums + kWorkingRegisters + kEpilogueRegisters <= budget.consumer;
}

bool two_slots_fit(const Target& target, TileChoice tile, int64_t terms, int64_t resident) {
  tile.terms = terms;
  return 2 * tile.slot_bytes() + tile.consumers() * kLeastStagingBytes <=
         shared_budget(target, resident);
}

/// Widest first. A width is dropped if a narrower one makes as few tiles, unless it is a round one.
std::vector<int64_t> useful_widths(const WarpgroupProduct& group, const TileProblem& problem) {
  // The narrowest swizzle spans 32 bytes.
  const int64_t step = problem.columns_are_contiguous ? 32 / byte_size(group.b) : 1;
  std::vector<int64_t> widths;
  for (const int64_t width : group.widths) {
    if (width % step != 0) continue;
    const bool saves_a_tile = widths.empty() || ceil_div(problem.columns, widths.front()) >
                                                    ceil_div(problem.columns, width);
    const bool is_round = width % 32 == 0 && width <= problem.columns;
    if (saves_a_tile || is_round) widths.insert(widths.begin(), width);
  }
  return widths;
}

}  // namespace

int64_t TileChoice::slot_bytes() const {
  const int64_t lines = operands.along_rows * rows() + operands.along_columns * width;
  return lines * terms * element_bytes + kBarrierBytesPerSlot;
}

int64_t shared_budget(const Target& target, int64_t resident) {
  return target.shared_bytes_per_processor / resident - target.reserved_shared_bytes();
}

TileChoice choose_tile(Schedule& schedule, const WarpgroupProduct& group,
                       const TileProblem& problem) {
  const Target& target = state_of(schedule).target;
  const IntrinsicPtr instruction = find_intrinsic(group.compute(group.widths.back()));
  const std::vector<Index>& unit = instruction->meaning.buffers.at(1)->shape;
  TileChoice tile{
      .unit_rows = *unit[0].as_constant(),
      .unit_terms = *unit[1].as_constant(),
      .operands = problem.operands,
      .element_bytes = byte_size(group.a),
      .promotes = instruction->exact_terms != 0 && !state_of(schedule).program.allow.fp8_sums,
  };

  const int64_t units = ceil_div(problem.rows, tile.unit_rows);
  tile.warpgroups =
      sample_fitting(schedule, "warpgroups", {2, 1, 3, 4}, [&](int64_t n) { return n <= units; });
  // Turns need two tiles for each processor, at the least.
  const int64_t small_tiles = problem.batch * units * ceil_div(problem.columns, tile.unit_rows);
  if (tile.warpgroups == 1 && !tile.promotes && small_tiles >= 2 * target.processors) {
    tile.turns = schedule.sample_categorical("turns", {2, 1});
  }
  tile.repeats = sample_fitting(schedule, "repeats", {1, 2},
                                [&](int64_t n) { return (n - 1) * tile.warpgroups < units; });
  tile.width = sample_fitting(schedule, "width", useful_widths(group, problem),
                              [&](int64_t width) { return sums_fit(tile, width, 1); });
  // Rows of under 128 bytes are worth it only for a short sum.
  const int64_t row = 128 / tile.element_bytes;
  const std::vector<int64_t> lengths{row, 2 * row, 4 * row, row / 2, row / 4};
  tile.terms = sample_fitting(schedule, "terms", lengths, [&](int64_t terms) {
    const bool is_filled = terms == tile.unit_terms || terms < 2 * problem.terms;
    const bool is_worthwhile = terms >= row || problem.terms <= 5 * terms;
    const bool is_exact = !tile.promotes || terms <= instruction->exact_terms;
    return is_filled && is_worthwhile && is_exact && two_slots_fit(target, tile, terms, 1);
  });
  tile.resident = sample_fitting(schedule, "resident", {1, 2}, [&](int64_t resident) {
    return resident * tile.turns <= 2 && sums_fit(tile, tile.width, resident) &&
           two_slots_fit(target, tile, tile.terms, resident);
  });
  return tile;
}

}  // namespace tilewright
