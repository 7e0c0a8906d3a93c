// compute_at and reverse_compute_at: moving a block into the loops of its consumer or its producer.
//
// Only an unattached block moves. So a block that is recomputed by some loop has all its readers
// inside that loop, for good, and its buffer is private to it.

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/region.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// The block in new loops, one for each iterator. `spans[i]` limits iterator i, where it is set.
Stmt nest_over(Block block, const std::vector<std::optional<Span>>& spans) {
  std::vector<Loop> loops;
  for (size_t i = 0; i < block.iterators.size(); ++i) {
    Iterator& iterator = block.iterators[i];
    const std::optional<Span>& span = spans[i];
    const bool whole = !span || (span->min == 0 && span->extent > iterator.var.range().max &&
                                 span->extent != iterator.extent);
    const Index extent = whole ? iterator.extent : span->extent;
    loops.push_back({fresh_node_id(), Var::below(iterator.var.name(), extent), extent});
    iterator.binding = (whole ? 0 : span->min) + loops.back().var;
  }
  return wrap(std::move(loops), {make_stmt(std::move(block))}).front();
}

/// The position in the loop's body of the statement that holds `block`.
ptrdiff_t child_holding(const Loop& loop, const BlockSite& block) {
  return std::ranges::find_if(loop.body,
                              [&](const Stmt& child) { return contains(child, block->id); }) -
         loop.body.begin();
}

void move_into(Program& program, const BlockSite& block, const LoopSite& loop, ptrdiff_t position,
               const std::vector<std::optional<Span>>& spans) {
  Loop parent = *loop;
  parent.body.insert(parent.body.begin() + position, nest_over(*block, spans));
  replace(program, block->id, {});
  update(program, std::move(parent));
}

void require_movable(const Program& program, const BlockSite& block, const LoopSite& loop) {
  require_free_standing(program, block);
  if (block.nest == loop.nest) refuse("loop {} is one of the block's own", loop->var.name());
}

void move_to_consumers(Program& program, const BlockSite& block, const LoopSite& loop) {
  require_movable(program, block, loop);
  const BufferId id = block->target.buffer;
  const Buffer& buffer = program.buffer(id);
  if (buffer.role == BufferRole::kOutput) refuse("{} is an output, needed whole", buffer.name);

  const std::vector<BlockSite> readers = readers_of(program, id);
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
  std::vector<std::optional<Span>> spans(block->iterators.size());
  for (size_t axis = 0; axis < region.size(); ++axis) {
    spans[*iterator_at(*block, block->target.indices[axis])] = region[axis];
  }
  move_into(program, block, loop, child_holding(*loop, readers.at(0)), spans);
}

/// For each iterator of `consumer`, the span that one iteration of `loop` has finished for it.
std::vector<std::optional<Span>> finished_spans(const Program& program, const Block& consumer,
                                                const BlockSite& producer, const LoopSite& loop) {
  if (!producer.is_under(loop->id)) {
    refuse("block {} writes what is read here, but not inside loop {}", producer->name,
           loop->var.name());
  }
  const std::vector<LoopPtr> inner = producer.loops_inside(loop->id);
  for (size_t i = 0; i + inner.size() < producer.loops.size(); ++i) {
    if (feeds_reduction(*producer.loops[i], *producer)) {
      refuse("block {} is still reducing over loop {}", producer->name,
             producer.loops[i]->var.name());
    }
  }
  const auto iterators = elementwise_read(program, consumer, producer->target.buffer);
  if (!iterators) {
    refuse("block {} does not read the result of {} element by element", consumer.name,
           producer->name);
  }
  if (!fills_its_region(*producer, inner)) {
    refuse("an iteration of loop {} finishes no whole box of {}", loop->var.name(), producer->name);
  }
  const Region region = region_of(*producer, producer->target, inner);
  std::vector<std::optional<Span>> spans(consumer.iterators.size());
  for (size_t axis = 0; axis < region.size(); ++axis) spans[(*iterators)[axis]] = region[axis];
  return spans;
}

/// Puts the nest `moved` just before the nest `place`, past what lies between them.
void sink_nest(Program& program, size_t moved, size_t place) {
  const std::vector<BlockSite> blocks = blocks_of(program);
  for (const BlockSite& writer : blocks) {
    for (const BlockSite& reader : blocks) {
      const bool passed = writer.nest == moved && reader.nest > moved && reader.nest < place;
      if (passed && reads(*reader, writer->target.buffer)) {
        refuse("block {} must run after {} is complete, and before this one", reader->name,
               writer->name);
      }
    }
  }
  const auto nest = [&](size_t i) { return program.body.begin() + static_cast<ptrdiff_t>(i); };
  std::rotate(nest(moved), nest(moved + 1), nest(place));
}

void move_to_producers(Program& program, const BlockSite& block, const LoopSite& loop) {
  require_movable(program, block, loop);
  std::optional<std::vector<std::optional<Span>>> spans;
  ptrdiff_t position = 0;
  bool reads_later_nest = false;
  for (const BlockSite& producer : blocks_of(program)) {
    if (!reads(*block, producer->target.buffer)) continue;
    reads_later_nest = reads_later_nest || producer.nest > loop.nest;
    if (producer.nest != loop.nest) continue;
    const auto finished = finished_spans(program, *block, producer, loop);
    if (spans && *spans != finished) {
      refuse("the producers of block {} finish different parts in loop {}", block->name,
             loop->var.name());
    }
    spans = finished;
    position = child_holding(*loop, producer) + 1;
  }
  if (!spans) refuse("loop {} holds no producer of block {}", loop->var.name(), block->name);
  if (reads_later_nest) sink_nest(program, loop.nest, block.nest);
  move_into(program, block, loop, position, *spans);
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
