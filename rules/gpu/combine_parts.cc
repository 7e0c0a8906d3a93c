// One kernel for all that follows the parts of a chain's column (rules/contraction/chain_steps.h):
//
//   for rows                     a warp for each; or a thread, if no block has a width
//     the reductions over the parts, and what is computed from them
//       for the width            on the warp's lanes, each of which has the row's own values

#include <algorithm>
#include <numeric>

#include "rules/common/fusion.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kCombiningThreads = 64;
/// So many parts are loaded at once.
constexpr int64_t kPartsInFlight = 32;
constexpr int64_t kWidestPartVector = 4;

void spread_width(Schedule& schedule, BlockRef block, LoopRef width,
                  const std::vector<LoopRef>& parts) {
  const int64_t extent = extent_of(schedule, width);
  const int64_t vector = std::gcd(extent, extent > 2 * kWarpThreads ? kWidestPartVector : 2);
  const std::vector<LoopRef> loops = schedule.split(width, {kRest, kWarpThreads, vector});
  put_in_order(schedule, {{loops[1], loops[0]}, parts, {loops[2]}});
  schedule.bind(loops[1], Unit::kThread);
  assume_vector_alignment(schedule, block, vector);
  schedule.vectorize(loops[2]);
}

}  // namespace

void combine_parts(Schedule& schedule, std::vector<ChainBlock> blocks) {
  // Values are computed where they are read. Between two reductions, the branch of a division would
  // hold up the second's loads.
  std::erase_if(blocks, [&](const ChainBlock& block) {
    const Scope scope = program_of(schedule).buffer(block.site->target.buffer).scope;
    if (block.site->combine || scope != Scope::kRegister) return false;
    schedule.compute_inline(handle_of(schedule, block.site->id));
    return true;
  });
  const bool has_width =
      std::ranges::any_of(blocks, [](const ChainBlock& b) { return b.width.has_value(); });
  const int64_t rows = has_width ? kCombiningThreads / kWarpThreads : kCombiningThreads;
  // A CTA takes neighbours along the last row that has any.
  const ChainBlock& first = blocks.front();
  auto last = std::ssize(first.rows) - 1;
  while (last > 0 && first.extent(first.rows[last]) == 1) --last;
  std::vector<std::vector<LoopRef>> nests;
  for (const ChainBlock& block : blocks) {
    const BlockRef handle = handle_of(schedule, block.site->id);
    const std::vector<LoopRef> own = own_loops(schedule, handle);
    std::vector<LoopRef> outer;
    outer.reserve(block.rows.size());
    for (const size_t row : block.rows) outer.push_back(own[row]);
    std::rotate(outer.begin() + last, outer.begin() + last + 1, outer.end());
    std::vector<LoopRef> parts = loops_by_kind(schedule, handle).reducing;
    put_in_order(
        schedule,
        {outer, block.width ? std::vector{own[*block.width]} : std::vector<LoopRef>{}, parts});
    if (!parts.empty()) {
      parts = schedule.split(parts[0],
                             {kRest, std::min(extent_of(schedule, parts[0]), kPartsInFlight)});
      schedule.unroll(parts[1]);
    }
    if (block.width) spread_width(schedule, handle, own[*block.width], parts);
    const std::vector<LoopRef> in_cta = schedule.split(outer.back(), {kRest, rows});
    outer.pop_back();
    nests.push_back(chain({outer, in_cta}));
  }
  schedule.bind(merge_into_grid(schedule, nests, 1).back(),
                has_width ? Unit::kWarp : Unit::kThread);
}

}  // namespace tilewright
