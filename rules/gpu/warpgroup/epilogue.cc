// The way from a warpgroup's accumulators to global memory. Results are stored from the registers,
// or pass through shared memory a chunk of N at a time:
//
//   for m, n: Y[m, n] = f(S[m, n])   ->   for warpgroup, repeat, chunk:
//                                           R = f(S)       in registers
//                                           shared = R     by stmatrix, for 16-bit types
//                                           Y = shared     by TMA, or by coalesced stores

#include <algorithm>

#include "intrinsics/semantics.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// The most registers that a thread may fill with results before stmatrix stores them.
constexpr int64_t kMostStagedRegisters = 32;

/// The tile that one warpgroup stores at a time.
CopyTile chunk_tile(const State& s, const TiledBlock& store, int64_t chunk) {
  return copy_tile(store.axes, {s.tile.instruction_m, chunk}, stored_along(s.schedule, store));
}

int64_t chunk_bytes(const State& s, DType type, int64_t chunk) {
  return s.tile.consumers() * s.tile.instruction_m * chunk * byte_size(type);
}

/// Among the three divisors of the tile's N that fit and are nearest to 64.
int64_t choose_chunk(const State& s, const TiledBlock& store, int64_t spare_bytes, bool by_tma) {
  const DType type = site_of(s.schedule, store.block)->value.type();
  std::vector<int64_t> chunks;
  // Every thread has a part in each square of the accumulators, and in nothing narrower.
  for (int64_t chunk = kAccumulatorSquare; chunk <= s.tile.n; chunk += kAccumulatorSquare) {
    // 128 threads hold 64 rows, with two 16-bit values in a register.
    const bool fits_registers = byte_size(type) != 2 || chunk / 4 <= kMostStagedRegisters;
    if (s.tile.n % chunk == 0 && chunk_bytes(s, type, chunk) <= spare_bytes && fits_registers &&
        (!by_tma ||
         chunk_tile(s, store, chunk).row_length * byte_size(type) % kMapUnitBytes == 0)) {
      chunks.push_back(chunk);
    }
  }
  std::ranges::stable_sort(chunks, {}, [](int64_t chunk) {
    return std::max(chunk * 1000 / 64, int64_t{64} * 1000 / chunk);
  });
  chunks.resize(std::min<size_t>(chunks.size(), 3));
  return s.schedule.sample_categorical("chunk", chunks);
}

void store_by_stmatrix(Schedule& schedule, const TiledBlock& copy, LoopRef chunks, int64_t chunk) {
  const MN<LoopRef> loops = attach_reader(schedule, copy, chunks);
  const int64_t width =
      chunk % (2 * kAccumulatorSquare) == 0 ? 2 * kAccumulatorSquare : kAccumulatorSquare;
  const std::vector<LoopRef> m = schedule.split(loops[kM], {kRest, kAccumulatorWarpRows});
  const std::vector<LoopRef> n = schedule.split(loops[kN], {kRest, width});
  schedule.reorder({n[0], m[1]});
  schedule.bind(m[0], Unit::kWarp);
  const DType type = site_of(schedule, copy.block)->value.type();
  schedule.annotate(schedule.blockize(m[1]), {"stmatrix", {type}, {width}});
}

/// The largest source that an earlier block has used up. Results that fit there take no more
/// shared memory (analysis/allocation.h).
int64_t dead_source_bytes(const State& s, const TiledBlock& finish) {
  int64_t bytes = 0;
  for (const Source& source : s.sources) {
    if (source.reader != finish.block && s.tile.ping_pong == 1)
      bytes = std::max(bytes, source.bytes);
  }
  return bytes;
}

void store_through_shared(const State& s, const TiledBlock& finish, LoopRef loop, bool by_tma) {
  Schedule& schedule = s.schedule;
  const DType type = site_of(schedule, finish.block)->value.type();
  // The pipeline is sized afterwards, and needs two stages at the least.
  const int64_t hosted_bytes = by_tma ? dead_source_bytes(s, finish) : 0;
  const int64_t spare_bytes = std::max(hosted_bytes, shared_budget(s.target(), s.tile.ctas_per_sm) -
                                                         (2 * stage_bytes(s, s.tile.k)) -
                                                         source_bytes(s) - s.reserved_bytes);
  const int64_t chunk = choose_chunk(s, finish, spare_bytes, by_tma);
  const TiledBlock store = write_through(schedule, finish, Scope::kShared);
  std::optional<TiledBlock> to_shared;
  if (byte_size(type) == 2) to_shared = write_through(schedule, finish, Scope::kRegister);

  const auto [m, n] = spread_over_warpgroups(s, finish, loop);
  const LoopRef chunks = schedule.split(n, {kRest, chunk})[0];
  schedule.reorder({chunks, m});
  if (to_shared) store_by_stmatrix(schedule, *to_shared, chunks, chunk);
  schedule.reverse_compute_at(store.block, chunks);
  schedule_copy(schedule, store.block, chunk_tile(s, store, chunk),
                by_tma ? std::optional(TmaMode::kTiled) : std::nullopt);
  if (!by_tma) return;
  // With two buffers, a chunk is written while TMA still reads the one before.
  const int64_t copies = sample_fitting(schedule, "staging_copies", {4, 2, 1}, [&](int64_t count) {
    return count * chunk_bytes(s, type, chunk) <= (count > 2 ? hosted_bytes : spare_bytes);
  });
  if (copies > 1) schedule.multi_buffer(store.block, 0, copies);
}

}  // namespace

LoopRef spread_over_cluster(const State& s, BlockRef block, LoopRef columns) {
  if (extent_of(s.schedule, columns) <= s.tile.n) return columns;
  std::vector<LoopRef> outer = own_loops(s.schedule, block);
  const auto id_of_loop = [&](LoopRef loop) { return loop_site(s.schedule, loop)->id; };
  outer.erase(std::ranges::find(outer, id_of_loop(columns), id_of_loop), outer.end());
  const std::vector<LoopRef> parts = s.schedule.split(columns, {kRest, s.cluster[kN], s.tile.n});
  s.schedule.reorder(chain({{parts[1], parts[0]}, outer}));
  s.schedule.bind(parts[1], Unit::kCluster);
  return parts[2];
}

MN<LoopRef> spread_over_warpgroups(const State& s, const TiledBlock& block, LoopRef loop) {
  MN<LoopRef> loops = attach_reader(s.schedule, block, loop);
  loops[kN] = spread_over_cluster(s, block.block, loops[kN]);
  const std::vector<LoopRef> m =
      s.schedule.split(loops[kM], {s.tile.warpgroups, s.tile.repeats, s.tile.instruction_m});
  if (s.tile.ping_pong == 1) s.schedule.bind(m[0], Unit::kWarpgroup);
  return {m[2], loops[kN]};
}

void attach_epilogue(State& s, LoopRef loop) {
  Schedule& schedule = s.schedule;
  // With split-K, this kernel stores partial sums, and later rules take the blocks after them.
  const TiledBlock finish = s.partial.value_or(s.epilogue);
  assume_vector_alignment(schedule, finish.block, kAccumulatorPair);
  // A balanced tile ends early along N. TMA can leave out whole rows of a box there, but cannot cut
  // its rows short, so the rows must run along M.
  const bool by_tma = tma_mode(program_of(schedule), *site_of(schedule, finish.block),
                               chunk_tile(s, finish, s.tile.n)) &&
                      (s.tile.granule == 0 || stored_along(schedule, finish) == kM);
  if (schedule.sample_branch("store", {by_tma ? "tma" : "coalesced", "direct"}) == 0) {
    store_through_shared(s, finish, loop, by_tma);
  } else {
    spread_over_warpgroups(s, finish, loop);
  }
  attach_sources(s, loop);
  if (s.combine) schedule.set_scope(s.combine->block, kResult, Scope::kGlobal);
}

}  // namespace tilewright::warpgroup
