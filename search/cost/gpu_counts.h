// How much a kernel asks of each part of the machine, counted from its loop IR.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "analysis/resources.h"
#include "ir/tree.h"

namespace tilewright {

/// What one CTA does in one part of one tile.
struct Phase {
  double matrix_cycles = 0;
  /// Instructions, counted for each warp that issues them: the consumers', and the producer's.
  double instructions = 0;
  double producer_instructions = 0;
  /// Apart from those: the products of a thread's own tile, none of which waits for the one before.
  double product_instructions = 0;
  /// Of `instructions`: the exponentials and reciprocals, for which an SM has few units.
  double special_instructions = 0;
  /// The consumers' divisions and comparisons for global addresses.
  double index_steps = 0;
  /// The cycles for which shared memory and L1 are busy: with the tiles of asynchronous units, with
  /// those of warps, and with threads' accesses to shared and to global memory.
  double tile_passes = 0;
  double warp_passes = 0;
  double shared_passes = 0;
  double global_passes = 0;
  /// The bytes that come from L2, that threads and tensor maps send there, and that come from the
  /// other CTAs of the cluster.
  double loaded_bytes = 0;
  double stored_bytes = 0;
  double mapped_stored_bytes = 0;
  double remote_bytes = 0;
  /// The bytes that the cluster's other CTAs multicast to it.
  double received_bytes = 0;
  /// The lines that tensor maps touch, plainly and by im2col; and the boxes that one thread issues.
  double box_lines = 0;
  double gathered_lines = 0;
  double boxes = 0;
  /// Those of the lines that a row touches only because it does not start on one.
  double extra_lines = 0;
  /// How often a thread waits for its ordinary global loads.
  double round_trips = 0;
  /// Of an epilogue's sources: the bytes that are fetched during the mainloop; how often a thread
  /// waits for tiles that it reads in place; and the registers that reading them takes.
  double fetched_bytes = 0;
  double tile_trips = 0;
  double source_registers = 0;
};

struct GpuCounts {
  /// The tiles, and the clusters that run at once.
  double tiles = 1;
  double workers = 1;
  /// The SMs that its clusters can fill.
  double processors = 1;
  /// The work of the worker that has most, over the mean, where a mask makes tiles unequal.
  double imbalance = 1;
  /// Inside the mainloop, or all of a kernel that has none; and outside it. The mainloop is the
  /// innermost loop that holds all the pipelines.
  Phase main;
  Phase rest;
  /// The iterations of the pipelined loops in one tile, and the warpgroups that alternate over
  /// tiles (above 1 with ping-pong).
  double steps = 0;
  double turns = 1;
  /// Whether the mainloop holds more than one pipeline's steps, as a chain's does.
  bool is_phased = false;
  /// Set if the mainloop is or holds an overlapped loop.
  std::optional<Overlapped> overlap;
  /// The rows of boxes that lie beyond their tensors, in all the tiles of the CTA that has most.
  double outside_rows = 0;
  /// The size of the global buffers that it reads and writes, and what one wave reads of them.
  double read_bytes = 0;
  double written_bytes = 0;
  double wave_bytes = 0;
  /// What it reads of the workspace, which an earlier kernel may have left in L2.
  double workspace_bytes = 0;
  /// The bytes of the buffers that a second block reads again.
  double reread_bytes = 0;
};

/// A stream-K kernel, which no rule makes, is counted as if it ran whole tiles.
GpuCounts gpu_counts_of(const Program& program, size_t nest, const Resources& resources,
                        const Target& target, std::span<const int64_t> sizes);

// ---- warp_access.cc ----

inline constexpr int64_t kLineBytes = 128;
inline constexpr int64_t kSectorBytes = 32;

/// What one warp-wide load or store of an ordinary block looks like to the memory system.
struct WarpAccess {
  /// The elements that each lane takes at once.
  double width = 1;
  /// The passes through L1 or shared memory: one for each 128 bytes, or each line, that it touches.
  double passes = 1;
  /// The bytes of the 32-byte sectors that it touches, over those that it needs.
  double waste = 1;
  /// The divisions and comparisons that its address and its guard take.
  double index_work = 0;
};

/// `size_of` gives the value of each dynamic size.
WarpAccess warp_access(const Program& program, const BlockSite& block, const Access& access,
                       const std::function<int64_t(const Var&)>& size_of);

}  // namespace tilewright
