// The state of a CPU's tiling, and the steps that cpu_tiling.cc chains. N runs along a vector's
// lanes, and each value of A is broadcast. Decisions keep their stored names, in which M and A are
// "rows", N and B "columns", and K "terms".
#pragma once

#include <optional>

#include "rules/contraction/tiling_steps.h"

namespace tilewright::cpu {

struct TileShape {
  /// The register tile.
  int64_t m = 0;
  int64_t n = 0;
  /// The tasks along M, and the register tiles along M in each.
  int64_t m_tasks = 0;
  int64_t m_tiles = 0;
  /// A task takes its N in `blocks`, each `panels` register tiles wide.
  int64_t blocks = 0;
  int64_t panels = 0;
  /// The K of a block, or 0 for all.
  int64_t k = 0;
  /// With a group sum: whether each group is a block of K. Else a register tile takes all in turn.
  bool has_block_per_group = false;
};

/// The loops of the tiled product in which an operand can be packed, outermost first.
struct PackingLevels {
  /// It has one iteration, and holds all tasks.
  LoopRef once{};
  LoopRef task{};
  LoopRef block{};
  LoopRef m_tile{};
};

/// An operand's copy in scratch memory.
struct Packing {
  OperandCopy copy;
  LoopRef PackingLevels::* level = nullptr;
  /// Of B alone: whether its source is contiguous along N, and whether whole squares of it are
  /// transposed in registers.
  bool is_n_major = false;
  bool transposes = false;
};

/// The product's iterators are: any batch, M, N, any window, and K.
struct State : MatmulForm {
  /// The K that a lane adds at once, in 32 bits. If more than one, VNNI reads the operands.
  int64_t instruction_k = 1;
  /// Whether it may cut its tiles into tasks for the cores. Else all runs on the caller's.
  bool has_tasks = false;
  /// Before padding.
  ProblemShape problem;
  TileShape tile;
  /// Whether K is padded, whose zeros only a packed copy can supply.
  bool pads_k = false;
  /// Nothing for an operand that is read in place.
  MN<std::optional<Packing>> packings;
  /// Computes the results; and, if it reads the sums from scratch, the block that puts them there.
  TiledBlock epilogue;
  std::optional<TiledBlock> spill;

  PackingLevels levels;
  LoopRef block_loop{};
  LoopRef register_tile_loop{};
  /// Set if a register tile takes the groups of a group sum in turn.
  std::optional<LoopRef> group_loop;
  /// Those that end up as straight code: steps along K, a step's K, and the tile's M and N.
  std::array<LoopRef, 4> register_loops{};
};

// ---- cpu_tiling.cc: see rules/contraction/tiling_steps.h ----

State start_tiling(Schedule& schedule, BlockRef product, int64_t instruction_k);
void prepare_blocks(State& s);
void split_loops(State& s);
void schedule_within_tile(State& s);

/// Orders the iterators as State says, and the axes of the sums with them.
void order_iterators(State& s);
/// Decides how many steps along K are straight code.
int64_t choose_unrolling(const State& s);

// ---- tile_shape.cc ----

void choose_tile(State& s);
/// Its first steps, for a known `problem`: the register tile; or its M alone, for a known N.
void choose_register_tile(State& s);
void choose_tile_rows(State& s);

// ---- packing.cc ----

/// Decides whether and where B and A are packed, and adds their copies.
void add_packings(State& s);
void add_packing_of_b(State& s);
/// For an A of which one block at a time serves several panels: decides whether it is copied, as it
/// lies, at the level `m_tile`.
void add_block_packing_of_a(State& s);
/// Whether the operand's elements must be converted before the register tile can take them.
bool needs_cast(const State& s, size_t axis);
/// Arranges B's copy in panels as wide as the register tile, so that each tile reads one stream. It
/// follows padding.
void lay_out_panels(State& s);
/// Moves the copies into the tiled loops, and schedules them.
void attach_packings(const State& s);

}  // namespace tilewright::cpu
