#include "schedule/placing.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// For each iterator of `consumer`, the span that one iteration of `loop` has finished for it.
Spans finished_spans(const Program& program, const Block& consumer, const BlockSite& producer,
                     const LoopSite& loop) {
  if (!producer.is_under(loop->id)) {
    refuse("block {} writes what is read here, but not inside loop {}", producer->name,
           loop->var.name());
  }
  const Region region = finished_region(producer, *loop);
  const auto iterators = spanning_read(program, consumer, producer->target.buffer);
  if (!iterators) {
    refuse("block {} does not read the result of {} element by element", consumer.name,
           producer->name);
  }
  Spans spans(consumer.iterators.size());
  for (size_t axis = 0; axis < region.size(); ++axis) spans[(*iterators)[axis]] = region[axis];
  return spans;
}

/// Whether `tight` has every limit that `loose` has.
bool has_limits_of(const Spans& tight, const Spans& loose) {
  return std::ranges::equal(tight, loose,
                            [](const auto& a, const auto& b) { return !b || a == b; });
}

}  // namespace

Cache add_cache(Program& program, const std::string& name, DType type, Scope scope,
                const std::vector<Iterator>& iterators) {
  Buffer buffer{name, type};
  buffer.scope = scope;
  const auto is_namesake = [&](const auto& other) { return other->name == buffer.name; };
  for (int n = 2; std::ranges::any_of(program.buffers, is_namesake); ++n) {
    buffer.name = fmt::format("{}_{}", name, n);
  }
  Cache cache{{}, {fresh_node_id()}};
  for (const Iterator& iterator : iterators) {
    const Var twin = Var::below(iterator.var.name(), iterator.extent);
    buffer.shape.push_back(iterator.extent);
    cache.access.indices.emplace_back(iterator.var);
    cache.twin.iterators.push_back({twin, iterator.extent});
    cache.to_twin.set(iterator.var, twin);
  }
  cache.access.buffer = program.add(std::move(buffer));
  return cache;
}

Block divert_result(const Program& program, Block& block, const Cache& cache) {
  Block copy = cache.twin;
  copy.name = program.buffer(block.target.buffer).name;
  // A padded block's guard protects the original buffer, so it moves to the block that now stores
  // there.
  copy.guard = std::exchange(block.guard, {}).substituted(cache.to_twin);
  copy.target = {block.target.buffer, cache.to_twin(block.target.indices)};
  copy.value = substitute(program.load(cache.access), cache.to_twin);
  block.target = cache.access;
  block.name = program.buffer(cache.access.buffer).name;
  return copy;
}

std::vector<Iterator> result_axes(const Block& block) {
  std::vector<Iterator> axes = block.iterators;
  std::erase_if(axes, [](const Iterator& iterator) { return iterator.reduces; });
  if (!has_plain_target(block)) return axes;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    axes[axis] = block.iterators[*iterator_at(block, block.target.indices[axis])];
  }
  return axes;
}

BufferId operand_buffer(const Block& block, int64_t operand) {
  const std::vector<Access> loads = loads_of(block);
  if (operand < kResult || operand >= std::ssize(loads)) {
    refuse("block {} has {} loads, and no operand {}", block.name, loads.size(), operand);
  }
  return operand == kResult ? block.target.buffer : loads[operand].buffer;
}

void replace_loads_of(Program& program, const BlockSite& reader, BufferId buffer,
                      const std::function<Expr(const Access&)>& replacement) {
  require_untiled(reader);
  if (!reads(*reader, buffer)) {
    refuse("block {} does not read {}", reader->name, program.buffer(buffer).name);
  }
  Block block = *reader;
  block.value = replace_loads(block.value, [&](const Expr& load) {
    const Access& access = *load.as<Access>();
    return access.buffer == buffer ? replacement(access) : load;
  });
  update(program, std::move(block));
}

NodeId insert_nest(Program& program, size_t position, Block block) {
  const NodeId id = block.id;
  block.name = program.buffer(block.target.buffer).name;
  program.body.insert(program.body.begin() + static_cast<ptrdiff_t>(position),
                      make_nest(std::move(block)));
  return id;
}

void insert_in_loop(Program& program, const Loop& loop, ptrdiff_t position, Block block,
                    const Spans& spans) {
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
  Loop parent = loop;
  parent.body.insert(parent.body.begin() + position,
                     wrap(std::move(loops), {make_stmt(std::move(block))}).front());
  update(program, std::move(parent));
}

ptrdiff_t child_holding(const Loop& loop, const BlockSite& block) {
  return std::ranges::find_if(loop.body,
                              [&](const Stmt& child) { return contains(child, block->id); }) -
         loop.body.begin();
}

Region finished_region(const BlockSite& block, const Loop& loop) {
  const std::vector<LoopPtr> inner = block.loops_inside(loop.id);
  for (size_t i = 0; i + inner.size() < block.loops.size(); ++i) {
    if (feeds_reduction(*block.loops[i], *block)) {
      refuse("block {} is still reducing over loop {}", block->name, block.loops[i]->var.name());
    }
  }
  require_plain_target(*block);
  if (!fills_its_region(*block, inner)) {
    refuse("an iteration of loop {} finishes no whole box of {}", loop.var.name(), block->name);
  }
  return region_of(*block, block->target, inner);
}

Spans spans_finished_in(const Program& program, const Block& consumer,
                        const std::vector<BlockSite>& producers, const LoopSite& loop) {
  std::vector<Spans> all;
  for (const BlockSite& producer : producers) {
    if (producer.nest == loop.nest)
      all.push_back(finished_spans(program, consumer, producer, loop));
  }
  if (all.empty()) refuse("loop {} holds no producer of block {}", loop->var.name(), consumer.name);
  Spans spans = all.front();
  for (const Spans& finished : all) {
    if (has_limits_of(finished, spans)) spans = finished;
    if (!has_limits_of(spans, finished)) {
      refuse("the producers of block {} finish different parts in loop {}", consumer.name,
             loop->var.name());
    }
  }
  return spans;
}

void require_accumulates_in_order(const Program& program, const BlockSite& block) {
  for (const LoopPtr& loop : block.loops) {
    if (!feeds_reduction(*loop, *block)) continue;
    require_one_kind(*loop, *block);
    check_loop_mode(program, locate<Loop>(program, loop->id));
  }
}

bool depends_on(const Block& later, const Block& earlier) {
  return reads(later, earlier.target.buffer) || later.target.buffer == earlier.target.buffer;
}

}  // namespace tilewright
