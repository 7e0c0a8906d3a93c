// The tile's shape, decided from the instruction outward. Only choices that still fit the SM, and
// that the problem can fill, are offered.

#include <algorithm>
#include <bit>

#include "analysis/resources.h"
#include "rules/common/decisions.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/gpu/warp/warp_tiling.h"

namespace tilewright::warp {
namespace {

/// More warps leave each too few registers for a tile that pays for its loads.
constexpr int64_t kMostWarps = 8;
/// What padding may add to each row of a shared tile.
constexpr int64_t kRowPaddingBytes = 16;
/// With a longer run of words for each lane, half a warp's vectors would meet in a bank.
constexpr int64_t kLongestLaneRun = 8;

/// Whether `count` parts of that extent leave less than half of a tile as padding. A store
/// intrinsic has no guards, so one that writes global memory allows none.
bool is_filled(const State& s, size_t axis, int64_t count, int64_t part) {
  const int64_t length = problem_shape(s).extents[axis];
  if (s.group.parts.store && s.write_scope == Scope::kGlobal) return length % (count * part) == 0;
  return count / 2 * part < length;
}

void choose_repeats(State& s, size_t axis) {
  std::vector<int64_t> options{4, 2, 1};
  if (s.group.is_per_thread()) options = {8, 16, 4, 2, 1};
  std::erase_if(options, [&](int64_t n) {
    TileShape tile = s.tile;
    tile.repeats[axis] = n;
    return n > s.structure.max_repeats() || !is_filled(s, axis, n, tile.step[axis]) ||
           registers_of(s.group, tile) > Target::kRegistersPerThread;
  });
  // Fewer repeats reuse each fragment less, so a quarter of the usual number is the least.
  s.tile.repeats[axis] =
      sample_fitting(s.schedule, axis == kM ? "row_repeats" : "column_repeats", options,
                     [&](int64_t n) { return 4 * n >= options.front(); });
  s.tile.runs[axis] = ceil_div(s.tile.repeats[axis], kLongestLaneRun);
}

void choose_warps(State& s, size_t axis) {
  std::vector<int64_t> options{2, 4, 1};
  // A warp's lanes lie 8 along M by 4 along N, so more warps along N make the tile square.
  if (s.group.is_per_thread() && axis == kN) options = {4, 2, 1, 8};
  s.tile.warps[axis] = sample_fitting(s.schedule, axis == kM ? "row_warps" : "column_warps",
                                      options, [&](int64_t n) {
                                        return n * s.tile.warps[kM] <= kMostWarps &&
                                               is_filled(s, axis, n, s.tile.warp_extent(axis));
                                      });
}

/// Rows of 64 bytes come first: they leave room for several stages, and for a second CTA on the SM.
void choose_k(State& s) {
  const MmaTraits& group = s.group;
  const int64_t element = std::max(byte_size(s.types[kM]), byte_size(s.types[kN]));
  std::vector<int64_t> options{64 / element, 128 / element, 32 / element};
  if (group.is_per_thread()) options = {16, 8, 32};
  if (group.is_per_thread() && group.compute) options = {32, 64, 16};
  if (s.decoded) options = {kPreparedTerms, 2 * kPreparedTerms, 4 * kPreparedTerms};
  // A thread's own steps are unrolled, so its stages stay short.
  if (s.group_sum && !group.is_per_thread() && s.read_scope == Scope::kShared) {
    s.group_stage = stage_of_group(s, group.instruction_k);
  }
  if (s.group_stage) {
    // The fetches take rows whose length is a power of two.
    s.group_stage = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(*s.group_stage)));
    options = {*s.group_stage};
  }
  const int64_t least = std::max(std::ranges::min(options), group.instruction_k);
  s.tile.k = sample_fitting(s.schedule, "terms", options, [&](int64_t k) {
    if (s.decoded && k != least && problem_shape(s).k % k != 0) return false;
    const int64_t stage =
        (s.tile.extent(kM) + s.tile.extent(kN)) * (k * element + kRowPaddingBytes);
    // Any but the shortest must be more than half filled, and leave room for two stages.
    return k % group.instruction_k == 0 &&
           (k == least ||
            (k < 2 * problem_shape(s).k && 2 * stage <= s.target().shared_bytes_per_cta));
  });
}

}  // namespace

int64_t registers_of(const MmaTraits& group, const TileShape& tile, int64_t steps) {
  // An opaque fragment names more registers than this, but the compiler keeps each value once.
  const auto words = [&](size_t operand, int64_t elements) -> int64_t {
    if (!group.compute) return 1;
    return ceil_div(elements * byte_size(group.type_of(operand)),
                    4 * threads_in(group.compute->issuer));
  };
  const auto fragments = [&](size_t axis) {
    return tile.repeats[axis] * words(axis + 1, group.instruction[axis] * group.instruction_k);
  };
  return kWorkingRegisters +
         tile.sets * tile.repeats[kM] * tile.repeats[kN] *
             words(0, group.instruction[kM] * group.instruction[kN]) +
         steps * (fragments(kM) + fragments(kN));
}

void choose_warp_tile(State& s) {
  s.tile.sets = s.group_sum ? 2 : 1;
  for (const size_t axis : {kM, kN}) {
    s.tile.step[axis] = s.group.instruction[axis] * s.group.lanes[axis];
    choose_repeats(s, axis);
  }
  for (const size_t axis : {kM, kN}) choose_warps(s, axis);
}

void choose_tile(State& s) {
  choose_warp_tile(s);
  choose_k(s);
}

}  // namespace tilewright::warp
