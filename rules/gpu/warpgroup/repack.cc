// An operand that TMA cannot load may first be copied to the workspace, by a kernel of its own, in
// an order and with a pitch that it can. Whether that pays is a decision. Siblings read one copy.
//
//   S[m, n] += A[m, k] * ...   ->   P[m, k] = A[m, k]          rows of 1027 now lie 1088 apart
//                                   S[m, n] += P[m, k] * ...
//
// It leaves an operand whose pitch would be dynamic, and never stores overlapping windows.

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/strides.h"
#include "analysis/tile_match.h"
#include "ir/target.h"
#include "rules/common/loops.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

bool is_wanted(Schedule& schedule, int64_t factor) {
  return schedule.sample_branch(factor == 0 ? "repack_first" : "repack_second", {"yes", "no"}) == 0;
}

/// Orders the copy's result with the axes at `last` innermost, and starts each row on a boundary.
void arrange(Schedule& schedule, BlockRef copy, const std::vector<size_t>& last) {
  const std::vector<int64_t> order =
      order_ending_in(site_of(schedule, copy)->iterators.size(), last);
  if (!std::ranges::is_sorted(order)) permute_iterators(schedule, copy, order);
  const Buffer& buffer = program_of(schedule).buffer(site_of(schedule, copy)->target.buffer);
  const int64_t element = byte_size(buffer.type);
  const int64_t row = buffer.shape.back().range().max * element;
  // Long rows are read much faster from the starts of whole cache lines.
  const int64_t pitch = round_up(row, row > 256 ? 128 : kWidestAccessBytes);
  if (pitch != row) schedule.storage_align(copy, kResult, (pitch - row) / element);
}

bool has_fixed_pitch(const std::vector<Index>& shape) {
  return std::all_of(shape.begin() + 1, shape.end(),
                     [](const Index& extent) { return extent.as_constant().has_value(); });
}

/// Whether data pick one matrix for each of the batch, so that a copy might hold each many times.
bool is_picked_whole(const Block& block, const Expr& value, size_t across, size_t along) {
  bool is_picked = false;
  for_each_lookup(value, [&](const Lookup& lookup) {
    is_picked |= std::ranges::none_of(lookup.indices, [&](const Index& index) {
      return index.mentions(block.iterators[across].var) ||
             index.mentions(block.iterators[along].var);
    });
  });
  return is_picked;
}

}  // namespace

void offer_repacked_image(Schedule& schedule, const std::vector<BlockRef>& readers,
                          int64_t factor) {
  const BlockSite block = site_of(schedule, readers[0]);
  const Expr value = factors_of(*block)->at(factor);
  const std::optional<ZeroPaddedLoad> load = as_zero_padded_load(value);
  if (!load || !has_windows(value)) return;

  const Buffer& image = program_of(schedule).buffer(load->access.buffer);
  const Var k = block->iterators[best_k(*block)].var;
  const std::vector<Index>& indices = load->access.indices;
  const auto channels = static_cast<size_t>(
      std::ranges::find_if(indices, [&](const Index& index) { return index.mentions(k); }) -
      indices.begin());
  const bool is_fine =
      contiguous_axis(image) == channels && row_alignment(image) == kWidestAccessBytes;
  if (channels == indices.size() || channels == 0 || is_fine || !has_fixed_pitch(image.shape) ||
      !is_wanted(schedule, factor)) {
    return;
  }
  const std::vector<Access> loads = loads_of(*block);
  const int64_t operand = std::ranges::find(loads, load->access) - loads.begin();
  arrange(schedule, schedule.cache_read(readers, operand, Scope::kGlobal), {channels});
}

void offer_repacked_factor(Schedule& schedule, const std::vector<BlockRef>& readers, int64_t factor,
                           size_t across, size_t along) {
  const BlockSite block = site_of(schedule, readers[0]);
  const Expr value = factors_of(*block)->at(factor);
  if (has_windows(value) || is_picked_whole(*block, value, across, along)) return;
  const size_t row = position_in_copy(*block, value, across);
  const size_t column = position_in_copy(*block, value, along);

  std::vector<Index> shape;
  for (const Iterator& iterator : block->iterators) {
    if (mentions(value, iterator.var)) shape.push_back(iterator.extent);
  }
  std::vector<Index> stored;
  for (const int64_t axis : order_ending_in(shape.size(), {row, column})) {
    stored.push_back(shape[axis]);
  }
  if (!has_fixed_pitch(stored) || !is_wanted(schedule, factor)) return;
  arrange(schedule, schedule.reindex(readers, factor, Scope::kGlobal), {row, column});
}

}  // namespace tilewright::warpgroup
