// compute_at and reverse_compute_at: moving a block into the loops of its consumer or its producer.
//
// Only an unattached block moves. So a block that is recomputed by some loop has all its readers
// inside that loop, for good, and its buffer is private to it.

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

void move_into(Program& program, const BlockSite& block, const LoopSite& loop, ptrdiff_t position,
               const Spans& spans) {
  replace(program, block->id, {});
  insert_in_loop(program, *loop, position, *block, spans);
}

void require_movable(const Program& program, const BlockSite& block, const LoopSite& loop) {
  require_free_standing(program, block);
  if (block.nest == loop.nest) refuse("loop {} is one of the block's own", loop->var.name());
}

/// compute_at of T, at Y's loop i0:
///   for i < 32                            for i0 < 4
///     T[i] = exp(X[i])                      for i < 8
///   for i0 < 4                      =>        T[8 * i0 + i] = exp(X[8 * i0 + i])
///     for i1 < 8                            for i1 < 8
///       ... = T[8 * i0 + i1]                  ... = T[8 * i0 + i1]
void move_to_consumers(Program& program, const BlockSite& block, const LoopSite& loop) {
  require_movable(program, block, loop);
  const BufferId id = block->target.buffer;
  const Buffer& buffer = program.buffer(id);
  if (buffer.role == BufferRole::kOutput) refuse("{} is an output, needed whole", buffer.name);
  require_plain_target(*block);
  require_no_table(program, id);

  const std::vector<BlockSite> readers = readers_of(program, id);
  if (readers.empty()) refuse("no block reads {}", buffer.name);
  Region region;
  for (const BlockSite& reader : readers) {
    if (!reader.is_under(loop->id)) {
      refuse("block {} reads {} outside loop {}", reader->name, buffer.name, loop->var.name());
    }
    for (const Access& load : loads_of(*reader)) {
      if (load.buffer != id) continue;
      include(region, region_of(*reader, load, reader.loops_inside(loop->id)), buffer);
    }
  }
  Spans spans(block->iterators.size());
  for (size_t axis = 0; axis < region.size(); ++axis) {
    spans[*iterator_at(*block, block->target.indices[axis])] = region[axis];
  }
  move_into(program, block, loop, child_holding(*loop, readers[0]), spans);
}

/// Puts the nest `moved` just before the nest `place`, past what lies between them.
void sink_nest(Program& program, size_t moved, size_t place) {
  const std::vector<BlockSite> blocks = blocks_in_nests(program, moved, place);
  for (const BlockSite& writer : blocks) {
    for (const BlockSite& reader : blocks) {
      const bool passed = writer.nest == moved && reader.nest > moved && reader.nest < place;
      if (passed && depends_on(*reader, *writer)) {
        refuse("block {} must run after {} is complete, and before this one", reader->name,
               writer->name);
      }
    }
  }
  const auto nest = [&](size_t i) { return program.body.begin() + static_cast<ptrdiff_t>(i); };
  std::rotate(nest(moved), nest(moved + 1), nest(place));
}

/// reverse_compute_at of Y, at T's loop i0:
///   for i0 < 4                            for i0 < 4
///     for i1 < 8                            for i1 < 8
///       T[8 * i0 + i1] = ...        =>        T[8 * i0 + i1] = ...
///   for i < 32                              for i < 8
///     Y[i] = T[i] + 1.0                       Y[8 * i0 + i] = T[8 * i0 + i] + 1.0
void move_to_producers(Program& program, const BlockSite& block, const LoopSite& loop) {
  require_movable(program, block, loop);
  const std::vector<BlockSite> producers = producers_of(program, *block);
  const Spans spans = spans_finished_in(program, *block, producers, loop);
  ptrdiff_t position = 0;
  for (const BlockSite& producer : producers) {
    if (producer.nest == loop.nest) position = child_holding(*loop, producer) + 1;
  }
  if (producers.back().nest > loop.nest) sink_nest(program, loop.nest, block.nest);
  move_into(program, block, loop, position, spans);
  require_accumulates_in_order(program, locate<Block>(program, block->id));
}

}  // namespace

constinit const Primitive kComputeAt = declare<move_to_consumers>("compute_at", {"block", "loop"});
constinit const Primitive kReverseComputeAt =
    declare<move_to_producers>("reverse_compute_at", {"block", "loop"});

void Schedule::compute_at(BlockRef block, LoopRef loop) {
  record(*state_, kComputeAt, block, loop);
}

void Schedule::reverse_compute_at(BlockRef block, LoopRef loop) {
  record(*state_, kReverseComputeAt, block, loop);
}

}  // namespace tilewright
