// compute_inline and reverse_compute_inline. A block's value ends in the cast to its buffer's type,
// so inlining the value keeps the rounding.

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

void require_elementwise(const Program& program, const BlockSite& block) {
  require_free_standing(program, block);
  if (block->combine) refuse("block {} is a reduction", block->name);
}

void require_temporary(const Buffer& buffer) {
  if (buffer.role == BufferRole::kOutput) {
    refuse("{} is an output, and must be stored", buffer.name);
  }
}

/// Each inlining can multiply a value's size and add to its depth. Within these, later stages keep
/// to their time and their stack.
constexpr int64_t kMaxInlinedNodes = int64_t{1} << 15;
constexpr int64_t kMaxInlinedDepth = 512;

int64_t depth_of(const Expr& value) {
  int64_t below = 0;
  if (const auto* apply = value.as<Apply>()) {
    for (const Expr& operand : apply->operands) below = std::max(below, depth_of(operand));
  } else if (const auto* where = value.as<Where>()) {
    below = std::max(depth_of(where->inside), depth_of(where->outside));
  }
  return below + 1;
}

/// `value`, with each load of the producer's buffer replaced by what the producer stores there.
Expr inline_into(const Expr& value, const Block& producer) {
  int64_t nodes = value.size();
  Expr inlined = replace_loads(value, [&](const Expr& load) {
    const Access& access = *load.as<Access>();
    if (access.buffer != producer.target.buffer) return load;
    nodes += producer.value.size() - 1;
    if (nodes > kMaxInlinedNodes) refuse("a value would have over {} operations", kMaxInlinedNodes);
    return substitute(producer.value, iterators_at(producer, access));
  });
  if (depth_of(inlined) > kMaxInlinedDepth) {
    refuse("a value would be nested over {} deep", kMaxInlinedDepth);
  }
  return inlined;
}

/// compute_inline of T:
///   for i < 4: T[i] = exp(X[i])
///   for j < 3: Y[j] = T[j + 1] + 1.0   =>   for j < 3: Y[j] = exp(X[j + 1]) + 1.0
void inline_producer(Program& program, const BlockSite& producer) {
  require_elementwise(program, producer);
  require_temporary(program.buffer(producer->target.buffer));
  require_no_table(program, producer->target.buffer);
  require_plain_target(*producer);
  for (const BlockSite& reader : readers_of(program, producer->target.buffer)) {
    require_untiled(reader);
    Block block = *reader;
    block.value = inline_into(block.value, *producer);
    update(program, std::move(block));
  }
  replace(program, producer->id, {});
}

/// The producer that `consumer` can be folded into: the last to run of those that it reads.
BlockSite last_producer(const Program& program, const Block& consumer) {
  const std::vector<BlockSite> blocks = producers_of(program, consumer);
  if (blocks.empty()) refuse("block {} reads only inputs", consumer.name);
  return blocks.back();
}

/// reverse_compute_inline of Y:
///   for i < 4: T[i] = exp(X[i])    =>   for i < 4: Y[i] = exp(X[i]) + 1.0
///   for j < 4: Y[j] = T[j] + 1.0
void inline_consumer(Program& program, const BlockSite& consumer) {
  require_elementwise(program, consumer);
  const BlockSite producer = last_producer(program, *consumer);
  require_elementwise(program, producer);
  const BufferId between = producer->target.buffer;
  require_temporary(program.buffer(between));
  require_no_table(program, between);
  require_plain_target(*producer);
  if (readers_of(program, between).size() != 1) {
    refuse("{} has other readers", program.buffer(between).name);
  }
  if (!producer->guard.empty()) refuse("block {} is padded beyond its result", producer->name);
  const auto iterators = elementwise_read(program, *consumer, between);
  if (!iterators || iterators->size() != consumer->iterators.size()) {
    refuse("block {} does not read each element of {} once", consumer->name, producer->name);
  }

  Substitution to_producer;
  for (size_t axis = 0; axis < iterators->size(); ++axis) {
    to_producer.set(consumer->iterators[(*iterators)[axis]].var, producer->target.indices[axis]);
  }
  Block merged = *producer;
  merged.name = consumer->name;
  merged.guard = consumer->guard.substituted(to_producer);
  merged.target = {consumer->target.buffer, to_producer(consumer->target.indices)};
  merged.value = inline_into(substitute(consumer->value, to_producer), *producer);
  update(program, std::move(merged));
  replace(program, consumer->id, {});
}

}  // namespace

constinit const Primitive kComputeInline = declare<inline_producer>("compute_inline", {"block"});
constinit const Primitive kReverseComputeInline =
    declare<inline_consumer>("reverse_compute_inline", {"block"});

void Schedule::compute_inline(BlockRef block) { record(*state_, kComputeInline, block); }

void Schedule::reverse_compute_inline(BlockRef block) {
  record(*state_, kReverseComputeInline, block);
}

}  // namespace tilewright
