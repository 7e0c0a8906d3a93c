// merge: running sibling loops as one.

#include <algorithm>

#include "analysis/lookups.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

auto is_block_under(const Loop& loop) {
  return [&loop](const BlockSite& block) { return block.is_under(loop.id); };
}

/// The blocks that run after all of `first` and before all of `second`.
std::vector<BlockSite> blocks_between(const Program& program, const LoopSite& first,
                                      const LoopSite& second) {
  const std::vector<BlockSite> blocks = blocks_in_nests(program, first.nest, second.nest);
  const auto inside = std::ranges::find_if(blocks, is_block_under(*first));
  const auto begin = std::find_if_not(inside, blocks.end(), is_block_under(*first));
  const auto end = std::ranges::find_if(blocks, is_block_under(*second));
  if (begin > end) refuse("the loops are not distinct");
  return {begin, end};
}

bool encloses(const Region& outer, const Region& inner) {
  return std::ranges::equal(outer, inner, [](const Span& held, const Span& wanted) {
    const Interval shift = (wanted.min - held.min).range();
    return shift.min >= 0 && shift.max + wanted.extent <= held.extent;
  });
}

/// Both blocks are in the merged `loop`.
void require_same_iteration(const BlockSite& writer, const BlockSite& later, const Loop& loop) {
  if (later->target.buffer == writer->target.buffer) {
    refuse("blocks {} and {} write one buffer", writer->name, later->name);
  }
  if (tables_of(*later).contains(writer->target.buffer)) {
    refuse("block {} takes indices from {}, so it needs a later kernel", later->name, writer->name);
  }
  for (const Access& load : loads_of(*later)) {
    if (load.buffer != writer->target.buffer) continue;
    const Region needed = region_of(*later, load, later.loops_inside(loop.id));
    if (!encloses(finished_region(writer, loop), needed)) {
      refuse("block {} needs what {} computes in another iteration", later->name, writer->name);
    }
  }
}

/// The merged loop is `first`, in the place of `second`. It stays in its own if a block between
/// them needs it, and `second` needs none of those.
void merge_pair(Program& program, const LoopSite& first, const LoopSite& second) {
  require_serial(*first);
  require_serial(*second);
  if (first.loops != second.loops) {
    refuse("loops {} and {} are not siblings", first->var.name(), second->var.name());
  }
  const Substitution renamed(second->var, first->var);
  if (first->extent != second->extent || first->guard != second->guard.substituted(renamed)) {
    refuse("loops {} and {} run different iterations", first->var.name(), second->var.name());
  }
  const std::vector<BlockSite> earlier = blocks_under(program, first->id);
  const std::vector<BlockSite> later = blocks_under(program, second->id);
  const std::vector<BlockSite> between = blocks_between(program, first, second);
  const auto waits = [&](const BlockSite& block) {
    return std::ranges::any_of(
        between, [&](const BlockSite& passed) { return depends_on(*block, *passed); });
  };
  bool stays = false;
  for (const BlockSite& passed : between) {
    for (const BlockSite& block : earlier) {
      if (!depends_on(*passed, *block)) continue;
      if (std::ranges::any_of(later, waits))
        refuse("block {} stands between the loops, and needs {}", passed->name, block->name);
      stays = true;
    }
  }

  Loop merged = *first;
  for (Stmt& stmt : substitute(second->body, renamed)) merged.body.push_back(std::move(stmt));
  replace(program, stays ? second->id : first->id, {});
  replace(program, stays ? first->id : second->id, {make_stmt(merged)});
  for (const BlockSite& writer : earlier) {
    for (const BlockSite& reader : later) {
      require_same_iteration(locate<Block>(program, writer->id), locate<Block>(program, reader->id),
                             merged);
    }
  }
}

/// merge of the two loops i:
///   for i < 4                    for i < 4
///     T[i] = exp(X[i])     =>      T[i] = exp(X[i])
///   for i < 4                      Y[i] = T[i] + 1.0
///     Y[i] = T[i] + 1.0
NodeId merge_loops(Program& program, std::vector<LoopSite> loops) {
  if (loops.size() < 2) refuse("it takes two loops or more");
  const auto [first, last] = std::ranges::minmax(loops, {}, &LoopSite::nest);
  const std::vector<BlockSite> blocks = blocks_in_nests(program, first.nest, last.nest);
  std::ranges::sort(loops, {}, [&](const LoopSite& loop) {
    return std::ranges::find_if(blocks, is_block_under(*loop));
  });
  for (size_t i = 1; i < loops.size(); ++i) {
    merge_pair(program, locate<Loop>(program, loops[0]->id), locate<Loop>(program, loops[i]->id));
  }
  return loops[0]->id;
}

}  // namespace

constinit const Primitive kMerge = declare<merge_loops>("merge", {"loops"});

LoopRef Schedule::merge(const std::vector<LoopRef>& loops) {
  return record(*state_, kMerge, loops);
}

}  // namespace tilewright
