// The state of the warp-specialized tiling, and the steps that wgmma_tiling.cc chains. Decisions
// keep their stored names, in which M is "rows", N "columns" or "width", and K "terms".
#pragma once

#include <optional>
#include <vector>

#include "intrinsics/mma_types.h"
#include "rules/contraction/tiling_steps.h"
#include "rules/gpu/decoded_operand.h"
#include "rules/gpu/warpgroup/tma.h"

namespace tilewright::warpgroup {

struct TileShape {
  /// The instruction's extents. Its N is the tile's.
  int64_t instruction_m = 0;
  int64_t n = 0;
  int64_t instruction_k = 0;
  /// The consumer warpgroups of a tile, and how many instructions each stacks along M.
  int64_t warpgroups = 0;
  int64_t repeats = 0;
  /// The K of one pipeline stage.
  int64_t k = 0;
  /// Ping-pong, if 2: two single warpgroups have a tile each, and take turns at the tensor cores,
  /// so that one's epilogue hides behind the other's mainloop.
  int64_t ping_pong = 1;
  /// The occupancy.
  int64_t ctas_per_sm = 0;
  /// If not zero, the tiles are balanced: each launch narrows N in steps of this.
  int64_t granule = 0;
  /// Whether each stage's products are summed apart, and then added to sums of full precision.
  bool promotes = false;

  int64_t m() const { return warpgroups * repeats * instruction_m; }
  int64_t extent(size_t axis) const { return axis == kM ? m() : n; }
  int64_t consumers() const { return warpgroups * ping_pong; }
};

/// A tensor that the epilogue reads, and that is fetched into shared memory during the mainloop.
struct Source {
  BlockRef reader{};
  Access load;
  /// The tile's axis along which it is contiguous, and the elements of one cp.async.
  size_t along = kN;
  int64_t vector = 1;
  /// The copy, and the positions of its iterators along a row and across rows. A vector is one row.
  BlockRef block{};
  size_t row = 0;
  std::optional<size_t> across;
  /// In shared memory: the elements after each row, and all that a CTA holds.
  int64_t padding = 0;
  int64_t bytes = 0;
};

/// A scale of a group sum that comes through the pipeline.
struct StagedScale {
  /// The copy to shared memory, with the position of its iterator along M or N; and that from there
  /// to registers.
  BlockRef fill{};
  size_t along = 0;
  BlockRef read{};
};

struct State : MatmulForm {
  /// Before padding.
  ProblemShape problem;
  /// The producer's copies to shared memory: one for each distinct A, and B, of the products.
  /// An A that is in registers has none.
  MN<std::vector<OperandCopy>> operands;
  /// Each distinct A, if threads decode them. After padding, their fetches stand in `operands`.
  std::vector<DecodedOperand> decoded;

  TileShape tile;
  /// How the tiles of one cluster lie, and those of one CTA's ping-pong.
  MN<int64_t> cluster{1, 1};
  MN<int64_t> ping_pong{1, 1};
  /// The CTAs that share each tile's K, and whether they are a cluster.
  int64_t split_k = 1;
  bool splits_in_cluster = false;

  /// The shared memory that the kernel's other products, or its exchanges, need at the least.
  int64_t reserved_bytes = 0;

  /// Computes the results from the sums.
  TiledBlock epilogue;
  std::vector<Source> sources;
  /// With split-K: copies a part's sums out of the registers, and adds all the parts.
  std::optional<TiledBlock> partial;
  std::optional<TiledBlock> combine;

  /// With a group sum: the K of a stage, if that holds one group; else the loop over the groups,
  /// which then lies around the mainloop.
  std::optional<int64_t> group_stage;
  std::optional<LoopRef> group_loop;
  std::vector<StagedScale> staged_scales;
  /// The copies of scales from global memory to registers.
  std::vector<BlockRef> loaded_scales;

  /// The loops over a cluster's CTAs, the parts of K, and a ping-pong's warpgroups. They follow the
  /// `tile_loops`, of which the last two run along M and N.
  MN<std::optional<LoopRef>> rank_loops;
  std::optional<LoopRef> part_loop;
  std::optional<LoopRef> ping_pong_loop;
  /// The pipelined loop over K and the window.
  LoopRef mainloop{};
  /// Whether some tiles need only a part of the window; whether they skip the rest; and if so, its
  /// loops, which then lie around the mainloop.
  bool has_idle_steps = false;
  bool trims_window = false;
  std::vector<LoopRef> window_loops;

  int64_t tiles_along(size_t axis) const {
    return ceil_div(problem.extents[axis], tile.extent(axis));
  }
  /// What one iteration of the tile loops covers.
  int64_t span(size_t axis) const { return cluster[axis] * ping_pong[axis] * tile.extent(axis); }
};

// ---- wgmma_tiling.cc: see rules/contraction/tiling_steps.h ----

/// `choose_tile` comes next, or else the caller sets the tile.
State start_tiling(Schedule& schedule, const std::vector<BlockRef>& products, MN<DType> types);
void prepare_blocks(State& s);
void split_loops(State& s);
void schedule_within_tile(State& s);
/// The first and the last of its steps. This one returns the loop in which a tile is completed.
LoopRef bind_cluster(State& s);
void pipeline_mainloop(State& s);
/// As TileShape::promotes.
bool promotes(const Program& program, MmaTypes types);
std::optional<std::string> why_not_wgmma(MmaTypes types, const Program& program,
                                         const Block& block);

// ---- operands.cc and repack.cc ----

/// For a factor that slides a window over an image which TMA cannot load: offers to copy the image
/// to the workspace with its channels last. It comes before `to_matmul_form`.
void offer_repacked_image(Schedule& schedule, const std::vector<BlockRef>& readers, int64_t factor);
/// For any other factor: offers to store it there in rows that run `along` one iterator.
void offer_repacked_factor(Schedule& schedule, const std::vector<BlockRef>& readers, int64_t factor,
                           size_t across, size_t along);
/// Adds the copy to shared memory of the A or the B that `readers` share.
OperandCopy add_operand(State& s, const std::vector<BlockRef>& readers, size_t axis);
/// Adds the operands' copies to shared memory, and decides which factor is A.
void add_operands(State& s);
/// Once the blocks are padded.
void add_fetches_of_decoded(State& s);
/// Whether TMA can load all copies of A or of B; and whether `ctas` CTAs can each load a part.
bool is_loaded_by_tma(const State& s, size_t axis);
bool can_multicast(const State& s, size_t axis, int64_t ctas);
/// Whether A changes its tensor somewhere along M, or B along N (analysis/cases.h).
bool has_seams_across(const State& s, size_t axis);
/// Has the producer fill one stage in each iteration of the mainloop.
void attach_operands(State& s);
/// The same for one copy, in each iteration of `loop`.
void attach_operand(const State& s, size_t axis, const OperandCopy& copy, LoopRef loop);

// ---- tile_shape.cc ----

/// The instruction for a tile with that N.
IntrinsicName instruction_of(const State& s, int64_t n);
/// Of one stage that has that K, with its barriers.
int64_t stage_bytes(const State& s, int64_t k);
/// Whether two such stages leave room for the sources, and for the epilogue.
bool two_stages_fit(const State& s, int64_t k, int64_t ctas_per_sm);
/// What an epilogue that reduces along N asks of the tile.
struct RowNeeds {
  /// Whether a row's tiles are one cluster, and the most that it may have.
  bool in_cluster = false;
  int64_t most_tiles = 0;
  /// How many values of each element the epilogue holds at once.
  int64_t values = 1;
};
void choose_tile(State& s, const std::optional<RowNeeds>& rows = std::nullopt);
/// Whether so many tiles along a side leave at most a quarter of its CTAs with a tile of padding.
bool fill_clusters(int64_t tiles, int64_t ctas);
/// These two are for a grid of its own.
void choose_balance(State& s);
void choose_cluster(State& s);

// ---- prologue.cc ----

/// The blocks that compute a factor with few rows, from the last to the first. One of them reduces.
struct Prologue {
  int64_t factor = 0;
  std::vector<NodeId> blocks;
};
std::optional<Prologue> find_prologue(const Schedule& schedule,
                                      const std::vector<BlockRef>& products, MN<DType> types);
/// Takes the place of all other steps.
void tile_with_prologue(Schedule& schedule, const std::vector<BlockRef>& products, MN<DType> types,
                        const Prologue& prologue);

// ---- group_sum.cc ----

/// Sets `group_stage`, once the tile has its instruction.
void choose_group_stage(State& s);
/// What a group sum adds to a thread's registers, for a tile with that N.
int64_t group_registers(const State& s, int64_t n);
/// Drops the widths whose tiles would straddle the blocks of a scale.
void keep_aligned_widths(const State& s, std::vector<int64_t>& widths);
/// Decides how the scales come, and adds their copies. It comes before the padding.
void add_scales(State& s);
/// Split-K over the groups. It comes after the padding.
void split_group_sum(State& s);
/// Takes the loop over those parts, if there is one, out of the batch's in `tile_loops`.
std::optional<LoopRef> take_group_parts(State& s);
/// Once the product is tiled. `repeats` is its loop over a warpgroup's instructions along M.
void attach_group_sum(const State& s, LoopRef repeats);

// ---- split_k.cc ----

void choose_split_k(State& s);
/// Takes the place of `attach_epilogue` where a cluster adds the parts.
void reduce_in_cluster(State& s);

// ---- epilogue.cc ----

/// If the block's loop over `columns` spans the tiles of a cluster, gives each CTA its own. Returns
/// the loop over one tile's.
LoopRef spread_over_cluster(const State& s, BlockRef block, LoopRef columns);
/// Moves a block that reads the accumulators under `loop`, and gives each warpgroup its own rows.
/// Returns the loops over one instruction's M, and over the tile's N.
MN<LoopRef> spread_over_warpgroups(const State& s, const TiledBlock& block, LoopRef loop);
/// Schedules the stores under `loop`, in which a CTA or a warpgroup completes a tile.
void attach_epilogue(State& s, LoopRef loop);

// ---- sources.cc ----

/// Decides which sources are fetched, and adds their copies. It comes before the padding.
void choose_sources(State& s);
/// The same for an epilogue of several elementwise blocks.
void choose_sources(State& s, const std::vector<TiledBlock>& readers, bool fetches_first);
int64_t source_bytes(const State& s);
/// Fetches them under `loop`, where the epilogue is already.
void attach_sources(const State& s, LoopRef loop);

// ---- tile_scheduler.cc ----

/// The rounds in which the persistent clusters take all tiles, at the largest sizes.
int64_t count_waves(const State& s);
void schedule_tiles(State& s);

// ---- l2_hints.cc ----

/// Decides whether the larger operand is evicted from L2 first, so that it displaces nothing else.
void choose_eviction(State& s);
/// Decides how many stages are prefetched into L2 while the kernel before is ending.
void choose_prefetch(State& s);

}  // namespace tilewright::warpgroup
