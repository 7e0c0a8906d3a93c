// A tile whose rows are longer than the widest swizzle lies in panels, and TMA moves one box of one
// panel at a time. With 64 rows of 128 f16, loaded by a cluster of two:
//
//   for row < 64, x < 128:        ->    for panel < 2:        one on each CTA, multicast to both
//     shared[row, x] = A[...]             tma_load<f16, 64, 64>
//
// If the value has cases (analysis/cases.h), boxes and panels are small enough to cross no seam.
// Likewise no lookup changes within a box, so a paged tensor is loaded page by page.
// TMA refuses what is no plain or zero-padded access, and rows that are no multiple of 16 bytes.

#include "rules/gpu/warpgroup/tma.h"

#include <algorithm>
#include <numeric>

#include "analysis/cases.h"
#include "analysis/lookups.h"
#include "analysis/strides.h"
#include "analysis/tile_match.h"
#include "ir/target.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// A tensor map's box has at most this extent along each axis.
constexpr int64_t kMaxBoxRows = 256;
/// A row is a multiple of 16 bytes, so after this many the next box is aligned in shared memory.
constexpr int64_t kAlignedRows = kBoxAlignment / kMapUnitBytes;
/// How many vectors a copying thread has in flight.
constexpr int64_t kVectorsInFlight = 8;

/// A tile, and the most of its rows, and of a row's elements, that one box may take.
struct BoxedTile : CopyTile {
  int64_t run_across = rows;
  int64_t run_along = row_length;
};

BoxedTile between_seams(const CopyTile& shape, const std::vector<Iterator>& iterators,
                        const Expr& value) {
  const std::vector<Case> cases = cases_of(value);
  const auto run_along = [&](size_t position, int64_t extent) {
    const Var& var = iterators[position].var;
    return steady_run(value, var, seamless_run(cases, var, extent));
  };
  return {shape, run_along(shape.across, shape.rows), run_along(shape.along, shape.row_length)};
}

/// Whether a part of the tile with so many rows is one box, or several that are all aligned.
bool has_aligned_boxes(const BoxedTile& shape, int64_t rows) {
  const int64_t run = std::gcd(rows, shape.run_across);
  return run == rows || run % kAlignedRows == 0;
}

int64_t largest_box_rows(int64_t rows) {
  int64_t box = std::min(rows, kMaxBoxRows);
  while (rows % box != 0 || (box != rows && box % kAlignedRows != 0)) --box;
  return box;
}

/// The bytes in a row of one swizzled panel; or 0 for a row of an odd number of 16-byte units,
/// which needs no swizzle to spread a column over the banks.
int64_t swizzle_for(const BoxedTile& shape, DType type) {
  const int64_t swizzle = std::gcd<int64_t>(shape.run_along * byte_size(type), 128);
  return swizzle > kMapUnitBytes ? swizzle : 0;
}

/// The elements in a row of one panel.
int64_t panel_for(const BoxedTile& shape, DType type) {
  const int64_t swizzle = swizzle_for(shape, type);
  return swizzle != 0 ? swizzle / byte_size(type) : shape.row_length;
}

bool is_global(const Program& program, const Access& access) {
  return program.buffer(access.buffer).scope == Scope::kGlobal;
}

std::optional<TmaMode> first_mode_for(const Program& program,
                                      const std::vector<Iterator>& iterators,
                                      const ZeroPaddedLoad& global, const CopyTile& shape,
                                      bool writes) {
  const int64_t element = byte_size(program.buffer(global.access.buffer).type);
  if (shape.row_length * element % kMapUnitBytes != 0) return std::nullopt;
  GlobalTile tile{.access = global.access, .writes = writes};
  for (const auto& [position, extent] :
       {std::pair{shape.across, shape.rows}, std::pair{shape.along, shape.row_length}}) {
    const Iterator& iterator = iterators[position];
    const Var outer = Var::below("tile", ceil_div(iterator.extent, extent));
    tile.bindings.set(iterator.var,
                      outer * extent + tile.coordinates.emplace_back(Var::below("x", extent)));
  }
  tile.guard = global.guard.substituted(tile.bindings);
  const auto maps = [&](bool im2col) {
    const auto found = map_tile(program, tile, im2col);
    const auto* mapped = std::get_if<MappedAccess>(&found);
    return mapped != nullptr &&
           mapped->indices[mapped->view.extents.size() - 1].mentions(tile.coordinates[1]);
  };
  if (maps(/*im2col=*/false)) return TmaMode::kTiled;
  return !writes && maps(/*im2col=*/true) ? std::optional(TmaMode::kIm2col) : std::nullopt;
}

/// A copy whose tile has its two innermost loops.
struct Copy {
  Schedule& schedule;
  BlockRef block{};
  BoxedTile shape;
  std::vector<LoopRef> loops;
  DType type{};
  bool is_load = false;
};

void copy_by_tma(const Copy& copy, TmaMode mode, std::optional<LoopRef> rank) {
  Schedule& schedule = copy.schedule;
  const BoxedTile& shape = copy.shape;
  const int64_t panel = panel_for(shape, copy.type);
  if (copy.is_load) {
    assume_aligned_loads(schedule, copy.block, kMapUnitBytes);
  } else {
    schedule.assume_aligned(copy.block, kResult, kMapUnitBytes);
  }
  const int64_t ranks = rank ? extent_of(schedule, *rank) : 1;
  const int64_t panels = shape.row_length / panel;
  const int64_t panel_shares = panels % ranks == 0 ? ranks : 1;
  const int64_t row_shares = ranks / panel_shares;
  const int64_t box_rows = largest_box_rows(std::gcd(shape.rows / row_shares, shape.run_across));

  // Splits off the CTA's share and its boxes, where there are several.
  std::vector<LoopRef> outer;
  const auto cut = [&](LoopRef loop, int64_t extent, int64_t shares, int64_t box) {
    if (shares > 1) {
      const std::vector<LoopRef> parts = schedule.split(loop, {shares, extent / shares});
      outer.insert(outer.begin(), parts[0]);
      loop = parts[1];
    }
    if (extent / shares == box) return loop;
    const std::vector<LoopRef> parts = schedule.split(loop, {extent / shares / box, box});
    schedule.unroll(outer.emplace_back(parts[0]));
    return parts[1];
  };
  const LoopRef rows = cut(copy.loops[shape.across], shape.rows, row_shares, box_rows);
  const LoopRef row = cut(copy.loops[shape.along], shape.row_length, panel_shares, panel);
  if (panels > 1) schedule.reorder(chain({outer, {rows, row}}));
  if (ranks > 1) schedule.multicast(outer.front(), *rank);
  const char* load = mode == TmaMode::kIm2col ? "tma_load_im2col" : "tma_load";
  schedule.annotate(schedule.blockize(rows),
                    {copy.is_load ? load : "tma_store", {copy.type}, {box_rows, panel}});
}

/// Gathered rows go by cp.async if they are whole vectors, so that several stages are in flight and
/// no register holds them. Returns whether they do.
bool gather_asynchronously(const Copy& copy) {
  const BlockSite block = site_of(copy.schedule, copy.block);
  const int64_t vector = kWidestAccessBytes / byte_size(copy.type);
  if (!copy.is_load || !has_lookup(block->value) || !as_zero_padded_load(block->value) ||
      copy.shape.row_length % vector != 0 ||
      longest_access(copy.schedule, copy.block, copy.shape) < vector) {
    return false;
  }
  const int64_t rounds =
      ceil_div(copy.shape.rows * copy.shape.row_length / vector, kWarpgroupThreads);
  const LoopRef lanes = spread_over_threads(copy.schedule, copy.loops, copy.shape,
                                            {kWarpgroupThreads, vector, rounds});
  assume_aligned_loads(copy.schedule, copy.block, kWidestAccessBytes);
  copy.schedule.annotate(copy.schedule.blockize(lanes), {"cp_async", {copy.type}, {vector}});
  return true;
}

void copy_by_threads(const Copy& copy) {
  if (gather_asynchronously(copy)) return;
  const BlockSite block = site_of(copy.schedule, copy.block);
  int64_t bytes = 4;
  for (const Access& access : copy.is_load ? loads_of(*block) : std::vector{block->target}) {
    bytes = std::max(bytes, row_alignment(program_of(copy.schedule).buffer(access.buffer)));
  }
  const int64_t vector = std::gcd(copy.shape.row_length, bytes / byte_size(copy.type));
  assume_vector_alignment(copy.schedule, copy.block, vector);
  copy.schedule.vectorize(spread_over_threads(copy.schedule, copy.loops, copy.shape,
                                              {kWarpgroupThreads, vector, kVectorsInFlight}));
}

}  // namespace

std::optional<TmaMode> tma_mode(const Program& program, const Block& copy, const CopyTile& shape) {
  if (!is_global(program, copy.target)) return tma_mode(program, copy.iterators, copy.value, shape);
  return first_mode_for(program, copy.iterators, {copy.target, copy.guard}, shape, /*writes=*/true);
}

std::optional<TmaMode> tma_mode(const Program& program, const std::vector<Iterator>& iterators,
                                const Expr& value, const CopyTile& shape) {
  const BoxedTile boxed = between_seams(shape, iterators, value);
  if (!has_aligned_boxes(boxed, shape.rows) ||
      boxed.run_along % panel_for(boxed, value.type()) != 0) {
    return std::nullopt;
  }
  // Only a panel need be a box of the tensor, so a tile may span the taps of a window.
  CopyTile panel = shape;
  panel.row_length = panel_for(boxed, value.type());
  panel.rows = steady_run(value, iterators[shape.across].var, shape.rows);
  std::optional<TmaMode> common;
  for (const ZeroPaddedLoad& load : as_zero_padded_loads(value)) {
    const auto mode = first_mode_for(program, iterators, load, panel, /*writes=*/false);
    if (!mode || (common && mode != common)) return std::nullopt;
    common = mode;
  }
  return common;
}

bool divides_into_boxes(const Block& copy, const CopyTile& shape, int64_t parts) {
  const BoxedTile boxed = between_seams(shape, copy.iterators, copy.value);
  const DType type = copy.value.type();
  const int64_t panel = panel_for(boxed, type);
  return shape.row_length / panel % parts == 0 ||
         (shape.rows % parts == 0 && has_aligned_boxes(boxed, shape.rows / parts) &&
          shape.rows / parts * panel * byte_size(type) % kBoxAlignment == 0);
}

void schedule_copy(Schedule& schedule, BlockRef copy, const CopyTile& shape,
                   std::optional<TmaMode> mode, std::optional<LoopRef> rank) {
  const std::vector<LoopRef> loops = move_inward(schedule, copy, {shape.across, shape.along});
  const BlockSite block = site_of(schedule, copy);
  const Copy placed{schedule,
                    copy,
                    mode ? between_seams(shape, block->iterators, block->value) : BoxedTile{shape},
                    loops,
                    block->value.type(),
                    !is_global(program_of(schedule), block->target)};

  const int64_t shared = placed.is_load ? kResult : 0;
  const int64_t panel = panel_for(placed.shape, placed.type);
  const std::vector<int64_t> order = order_ending_in(loops.size(), {shape.across, shape.along});
  if (panel != shape.row_length || !std::ranges::is_sorted(order)) {
    schedule.transform_layout(copy, shared, order, panel == shape.row_length ? 0 : panel);
  }
  if (const int64_t swizzle = swizzle_for(placed.shape, placed.type)) {
    schedule.swizzle(copy, shared, swizzle);
  }
  mode ? copy_by_tma(placed, *mode, rank) : copy_by_threads(placed);
}

void load_unswizzled(Schedule& schedule, BlockRef copy) {
  const std::vector<LoopRef> loops = own_loops(schedule, copy);
  const LoopRef rows = loops.end()[-2];
  int64_t box = extent_of(schedule, loops.back());
  if (box > kMaxBoxRows) {
    box = std::gcd(box, kMaxBoxRows);
    schedule.transform_layout(copy, kResult, order_ending_in(loops.size(), {}), box);
    const std::vector<LoopRef> parts = schedule.split(loops.back(), {kRest, box});
    schedule.reorder({parts[0], rows});
    schedule.unroll(parts[0]);
  }
  assume_aligned_loads(schedule, copy, kMapUnitBytes);
  const IntrinsicName load{
      "tma_load", {site_of(schedule, copy)->value.type()}, {extent_of(schedule, rows), box}};
  schedule.annotate(schedule.blockize(rows), load);
}

}  // namespace tilewright::warpgroup
