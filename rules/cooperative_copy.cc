#include "rules/cooperative_copy.h"

#include <algorithm>
#include <numeric>

#include "analysis/strides.h"
#include "ir/target.h"
#include "rules/vectors.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The most rounds of a copy that are unrolled, which is how many loads a thread has in flight.
constexpr int64_t kUnrolledRounds = 16;

}  // namespace

int64_t longest_vector(const Program& program, const Block& block, size_t iterator) {
  int64_t longest = 1;
  const auto consider = [&](const Access& access, const Guard& own) {
    const Buffer& buffer = program.buffer(access.buffer);
    if (buffer.scope != Scope::kGlobal) return;
    const Guard guard = Guard(own).require_all(block.guard);
    const Access flat = flattened(program, access);
    const std::vector<Stride> strides = flattened_strides(buffer);
    for (int64_t length = kWidestAccessBytes / byte_size(buffer.type); length > longest;
         length /= 2) {
      if (is_one_vector(flat, strides, guard, block.iterators[iterator].var, length))
        longest = length;
    }
  };
  consider(block.target, {});
  for_each_load(block.value, consider);
  return longest;
}

void lay_out_rows(Schedule& schedule, BlockRef writer, size_t across, size_t along, int64_t panel) {
  const BlockSite block = site_of(schedule, writer);
  const std::vector<Index>& indices = block->target.indices;
  const auto axis_of = [&](size_t iterator) -> size_t {
    return std::ranges::find(indices, Index(block->iterators[iterator].var)) - indices.begin();
  };
  const std::vector<int64_t> order =
      order_ending_in(indices.size(), {axis_of(across), axis_of(along)});
  if (panel != 0 || !std::ranges::is_sorted(order)) {
    schedule.transform_layout(writer, kResult, order, panel);
  }
}

void copy_cooperatively(Schedule& schedule, BlockRef copy, const TileShape& shape, int64_t threads,
                        int64_t length, const std::optional<IntrinsicName>& intrinsic) {
  const std::vector<LoopRef> loops = own_loops(schedule, copy);
  move_inward(schedule, loops, {shape.across, shape.along});
  const std::vector<LoopRef> row = schedule.split(loops[shape.along], {kRest, length});
  const int64_t rounds = ceil_div(shape.rows * shape.row_length / length, threads);
  const std::vector<LoopRef> parts =
      schedule.split(schedule.fuse({loops[shape.across], row[0]}),
                     {kRest, std::gcd(rounds, kUnrolledRounds), threads});
  schedule.reorder({parts[2], parts[0], parts[1]});
  schedule.bind(parts[2], Unit::kThread);
  schedule.unroll(parts[1]);
  if (intrinsic) {
    schedule.assume_aligned(copy, 0, length * byte_size(site_of(schedule, copy)->value.type()));
    schedule.annotate(schedule.blockize(row[1]), *intrinsic);
  } else {
    vectorize_aligned(schedule, copy, row[1]);
  }
}

}  // namespace tilewright
