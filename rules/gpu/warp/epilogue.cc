// The way from a warp's accumulators to global memory. Results are stored from the registers, or
// pass through shared memory: a patch at a time for each warp, or else the CTA's whole tile.
//
//   for m, n: Y[m, n] = f(S[m, n])   ->   for warp, patch:
//                                           shared = f(S)   each lane writes the sums that it holds
//                                           Y = shared      by coalesced stores

#include <algorithm>
#include <numeric>

#include "intrinsics/semantics.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/warp/warp_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warp {
namespace {

/// A patch has rows of one cache line, where the warp's tile is that wide.
constexpr int64_t kPatchRowBytes = 128;
/// What a store intrinsic may ask of a global address.
constexpr int64_t kStoredTileAlignment = 32;

int64_t result_bytes(const State& s) {
  return byte_size(site_of(s.schedule, s.from_registers.block)->value.type());
}

MN<int64_t> patch_of(const State& s, size_t along) {
  const TileShape& tile = s.tile;
  if (!s.from_shared || s.group.is_per_thread()) {
    return {tile.warp_extent(kM), tile.warp_extent(kN)};
  }
  MN<int64_t> patch = tile.step;
  patch[along] *= std::gcd(tile.repeats[along],
                           std::max<int64_t>(kPatchRowBytes / result_bytes(s) / patch[along], 1));
  return patch;
}

void read_registers(const State& s, MN<LoopRef> patch) {
  Schedule& schedule = s.schedule;
  const MmaTraits& group = s.group;
  const BlockRef block = s.from_registers.block;
  if (group.parts.store) {
    const std::vector<LoopRef> m = schedule.split(patch[kM], {kRest, group.instruction[kM]});
    const std::vector<LoopRef> n = schedule.split(patch[kN], {kRest, group.instruction[kN]});
    schedule.reorder({n[0], m[1]});
    schedule.annotate(schedule.blockize(m[1]), *group.parts.store);
    if (!s.from_shared) schedule.assume_aligned(block, kResult, kStoredTileAlignment);
  } else if (group.is_per_thread()) {
    const auto m = schedule.split(patch[kM], {s.tile.runs[kM], group.lanes[kM], kRest});
    const auto n = schedule.split(patch[kN], {s.tile.runs[kN], group.lanes[kN], kRest});
    schedule.reorder({m[1], n[1], m[0], n[0], m[2], n[2]});
    bind_pair(schedule, m[1], n[1], Unit::kThread);
    vectorize_aligned(schedule, block, n[2]);
  } else {
    // Lowering gives each element of the patch to the lane that holds its sum.
    assume_vector_alignment(schedule, block, kAccumulatorPair);
  }
}

void read_shared(const State& s, MN<int64_t> extents, size_t along, int64_t threads) {
  Schedule& schedule = s.schedule;
  const TiledBlock& writer = s.from_registers;
  lay_out_rows(schedule, writer.block, writer.axes[1 - along], writer.axes[along]);
  // Padding against bank conflicts, in whole vectors of 16 bytes.
  schedule.storage_align(writer.block, kResult, result_bytes(s) == 1 ? 16 : 8);

  const BlockRef store = s.from_shared->block;
  const CopyTile tile = copy_tile(s.from_shared->axes, extents, along);
  const ThreadCopy how{threads, longest_access(schedule, store, tile)};
  const std::vector<LoopRef> loops = move_inward(schedule, store, {tile.across, tile.along});
  vectorize_aligned(schedule, store, spread_over_threads(schedule, loops, tile, how));
}

}  // namespace

void add_epilogue(State& s) {
  Schedule& schedule = s.schedule;
  if (s.write_scope == Scope::kGlobal) {
    if (!s.group.parts.store) {
      s.from_registers = write_through(schedule, s.sums(), Scope::kRegister);
    }
    return;
  }
  const TiledBlock finish =
      tiled_reader(schedule, accumulate_in_registers(schedule, s.sums().block), s.sums());
  if (s.group.parts.store) {
    // Only the intrinsic can read an opaque fragment, so the consumer works from shared memory.
    schedule.set_scope(s.products[0], kResult, Scope::kShared);
    s.from_shared = finish;
    return;
  }
  s.from_registers = finish;
  if (s.write_scope == Scope::kShared) {
    s.from_shared = write_through(schedule, finish, Scope::kShared);
  }
}

void attach_epilogue(State& s) {
  Schedule& schedule = s.schedule;
  const TileShape& tile = s.tile;
  const bool is_by_warps =
      s.write_scope != Scope::kShared ||
      std::cmp_equal(
          sample_if_several(schedule, "write_level", s.structure.settings().writes.levels) - 1,
          s.structure.warp_level());
  const size_t along = stored_along(schedule, s.from_shared.value_or(s.from_registers));
  const MN<int64_t> patch = patch_of(s, along);
  const MN<LoopRef> loops = attach_reader(schedule, s.from_registers, s.tile_loops.back());
  const auto cut = [&](size_t axis) {
    return schedule.split(loops[axis],
                          {tile.warps[axis], tile.warp_extent(axis) / patch[axis], patch[axis]});
  };
  const std::vector<LoopRef> m = cut(kM);
  const std::vector<LoopRef> n = cut(kN);
  schedule.reorder({m[0], n[0], m[1], n[1], m[2], n[2]});
  bind_pair(schedule, m[0], n[0], Unit::kWarp);

  if (s.from_shared) {
    schedule.reverse_compute_at(s.from_shared->block, is_by_warps ? n[1] : s.tile_loops.back());
  }
  read_registers(s, {m[2], n[2]});
  if (!s.from_shared) return;
  if (is_by_warps) {
    read_shared(s, patch, along, kWarpThreads);
  } else {
    read_shared(s, {tile.extent(kM), tile.extent(kN)}, along, tile.threads());
  }
}

}  // namespace tilewright::warp
