// The state of multi-level tiling for instructions that read registers, and the steps that
// warp_tiling.cc chains. Decisions keep their stored names: M is "row", N "column", and K "terms".
#pragma once

#include <optional>

#include "rules/contraction/tiling.h"
#include "rules/gpu/decoded_operand.h"
#include "rules/gpu/shared_tiles.h"
#include "rules/gpu/warp/mma_traits.h"

namespace tilewright::warp {

struct TileShape {
  /// What a warp computes with one instruction of each thread.
  MN<int64_t> step{};
  MN<int64_t> repeats{1, 1};
  MN<int64_t> warps{1, 1};
  /// The K of one pipeline stage.
  int64_t k = 0;
  /// Along each axis a thread's repeats lie in so many runs, with the other lanes' between them.
  MN<int64_t> runs{1, 1};
  /// The sums that a thread holds for each of its results: two with a group sum.
  int64_t sets = 1;

  int64_t warp_extent(size_t axis) const { return repeats[axis] * step[axis]; }
  int64_t extent(size_t axis) const { return warps[axis] * warp_extent(axis); }
  int64_t threads() const { return warps[kM] * warps[kN] * kWarpThreads; }
};

struct State : MatmulForm {
  const MmaTraits& group;
  const TileStructure& structure;
  /// The copies from global memory, and those into registers: the same blocks without a cache.
  MN<OperandCopy> fetches;
  MN<BlockRef> fragments{};
  /// Where the operands go first, and where the sums go from their registers.
  Scope read_scope{};
  Scope write_scope{};
  TileShape tile;

  /// Reads the accumulators.
  TiledBlock from_registers;
  /// If the results pass through shared memory: reads that, and writes global memory.
  std::optional<TiledBlock> from_shared;

  /// The loops that become the mainloop; and those within it, from the warps' to the instruction's.
  std::vector<LoopRef> stage_loops;
  std::vector<LoopRef> inner_loops;
  /// The one of those that steps along a stage's K.
  LoopRef step_loop{};
  LoopRef mainloop{};
  /// The loops in which A and B are loaded to registers: for each run, or else each step along K.
  MN<LoopRef> fragment_loops{};
  /// Whether no level of repeats stands between a stage and its steps.
  bool steps_fill_stage = false;
  /// Set if threads decode A. Its one copy is then both the fetch and the fragment.
  std::optional<DecodedOperand> decoded;

  /// With a group sum: the K of a stage, if that holds one group; else the loop over the groups,
  /// which then lies around the mainloop. And the copies of its scales to registers.
  std::optional<int64_t> group_stage;
  std::optional<LoopRef> group_loop;
  std::vector<BlockRef> loaded_scales;
};

// ---- intrinsic_tiling.cc ----

/// One branch of the space. Of the `variants` that can compute a product, it takes the one that
/// converts and transposes the least.
Tiling multi_level_tiling(std::string family, std::string name, std::vector<MmaTraits> variants,
                          const TileStructure& structure);

// ---- chain_tiling.cc ----

/// The levels of each product of a chain, for which the `variants` of its tiling must be made.
const TileStructure& chain_structure();
Tiling chain_tiling(std::vector<MmaTraits> variants);

// ---- halo_tiling.cc ----

/// The `variants` have both operands along K. Of those for one type, the longest come first.
Tiling halo_tiling(std::vector<MmaTraits> variants, const TileStructure& structure);

// ---- warp_tiling.cc: see rules/contraction/tiling_steps.h ----

/// For an unscheduled sum of products that the group can compute.
State start_tiling(Schedule& schedule, BlockRef product, const MmaTraits& group,
                   const TileStructure& structure);
void prepare_blocks(State& s);
void split_loops(State& s);
/// The first part of the next step: the mainloop, the warps and the instruction.
void bind_instructions(State& s);
void schedule_within_tile(State& s);
/// Takes those steps, with split-K, and binds the tiles to the grid.
void tile_as_kernel(State s);
/// Fuses a loop along M with one along N, and binds them.
void bind_pair(Schedule& schedule, LoopRef m, LoopRef n, Unit unit);

// ---- tile_shape.cc ----

/// All of the tile but its K; and all of it.
void choose_warp_tile(State& s);
void choose_tile(State& s);
/// The registers of a thread: its accumulators, and its operands for so many steps along K.
int64_t registers_of(const MmaTraits& group, const TileShape& tile, int64_t steps = 1);

// ---- operands.cc ----

/// Whether a factor of a sum of products is contiguous along K, rather than along M or N.
bool is_stored_k_major(const Program& program, const Block& product, size_t factor);
/// The cp.async that fetches vectors of up to `length`, if there is one.
std::optional<IntrinsicName> cp_async_for(const State& s, size_t axis, int64_t length);
/// Once the fetches are attached.
int64_t choose_stages(const State& s);
/// Has the product read A or B from a new copy in registers. A copy that is added after padding has
/// no guards, as the intrinsics need.
void add_fragment(State& s, size_t axis);
/// Loads the registers of A or B in its fragment loop.
void attach_fragment(State& s, size_t axis);
/// Or has a load intrinsic fill them for a stage's whole K, in a `loop` around the warps'.
void keep_fragment(State& s, size_t axis, LoopRef loop);
/// Fetches a shared tile in each iteration of `loop`, with swizzled rows or else padded ones.
void attach_fetch(const State& s, size_t axis, LoopRef loop, bool swizzles);
/// Spreads the fetch over the CTA's threads. If it `is_asynchronous`, it uses cp.async where it
/// can.
void spread_fetch(const State& s, size_t axis, bool is_asynchronous);
/// Takes the place of `attach_fragment` for an A that is decoded.
void attach_decoded(State& s);
/// Has all threads fetch A and B to shared memory, in a pipeline of as many stages as is decided.
void pipeline_fetches(State& s);

// ---- epilogue.cc ----

/// Adds the blocks by which the sums leave, but for a store intrinsic's, which follows padding.
void add_epilogue(State& s);
/// Moves them under the loop in which a CTA finishes a tile, and schedules them.
void attach_epilogue(State& s);

}  // namespace tilewright::warp
