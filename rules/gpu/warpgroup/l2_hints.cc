// The decisions on how A and B pass through L2.

#include <algorithm>

#include "ir/intrinsic.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// A tensor that takes less than this part of L2 displaces too little to matter.
constexpr int64_t kLeastShareOfL2 = 8;
/// About what an SM can ask for before the previous kernel has ended. Any more prefetches would
/// hold up the loads behind them.
constexpr int64_t kPrefetchBytes = 48 * 1024;

constexpr int64_t kMostRowsOfLoneTile = 32;

bool is_tma_load(const BlockSite& fill) {
  return fill.tile && fill.tile->intrinsic->completion == Completion::kMbarrier;
}

/// Of the tensors behind A or B, at their largest; 0 unless TMA loads all, since it takes the
/// hints.
double tma_bytes(const State& s, size_t axis) {
  double total = 0;
  for (const OperandCopy& copy : s.operands[axis]) {
    const BlockSite fill = site_of(s.schedule, copy.block);
    if (!is_tma_load(fill)) return 0;
    for (const Access& load : loads_of(*fill)) {
      const Buffer& tensor = program_of(s.schedule).buffer(load.buffer);
      auto bytes = static_cast<double>(byte_size(tensor.type));
      for (const Index& extent : tensor.shape) bytes *= static_cast<double>(extent.range().max);
      total += bytes;
    }
  }
  return total;
}

}  // namespace

void choose_eviction(State& s) {
  const MN<double> bytes{tma_bytes(s, kM), tma_bytes(s, kN)};
  const size_t larger = bytes[kM] > bytes[kN] ? kM : kN;
  if (bytes[larger] * kLeastShareOfL2 < static_cast<double>(s.target().l2_bytes)) return;

  // An operand that a single cluster loads, once, gains nothing from staying in L2.
  // The tiles of one group all load its factor, unless they are so short that most groups have one.
  const bool is_shared_by_group =
      has_grouped_rows(s) && s.problem.extents[1 - larger] > kMostRowsOfLoneTile;
  const bool is_loaded_once = s.problem.window == 1 && !is_shared_by_group &&
                              s.tiles_along(1 - larger) <= s.cluster[1 - larger];
  std::vector<std::string> options{"normal", "first"};
  if (is_loaded_once) std::ranges::reverse(options);
  if (sample_if_several(s.schedule, "evict", options) == "normal") return;
  for (const OperandCopy& copy : s.operands[larger]) {
    const auto loads = std::ssize(loads_of(*site_of(s.schedule, copy.block)));
    for (int64_t load = 0; load < loads; ++load) {
      s.schedule.cache_hint(copy.block, load, Eviction::kFirst);
    }
  }
}

void choose_prefetch(State& s) {
  const Program& program = program_of(s.schedule);
  const LoopSite mainloop = loop_site(s.schedule, s.mainloop);
  const auto is_tma = [&](NodeId fill) { return is_tma_load(locate<Block>(program, fill)); };
  // The sort of grouped rows must have ended before any address is known.
  if (!program.dependent_launch || has_grouped_rows(s) ||
      !std::ranges::all_of(std::get<Pipelined>(mainloop->mode).fills, is_tma)) {
    return;
  }
  const int64_t all = extent_of(s.schedule, s.mainloop);
  const int64_t stage = stage_bytes(s, s.tile.k);
  const int64_t few = std::max<int64_t>((kPrefetchBytes + stage / 2) / stage, 1);
  std::vector<int64_t> options{std::min(few, all), 0};
  if (2 * few <= all) options.push_back(2 * few);
  if (const int64_t stages = s.schedule.sample_categorical("prefetch", options)) {
    s.schedule.prefetch(s.mainloop, stages);
  }
}

}  // namespace tilewright::warpgroup
