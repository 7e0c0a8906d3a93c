// split, fuse and reorder. Each keeps the set of points at which every block runs.

#include <algorithm>

#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// How a trace spells kRest.
constexpr int64_t kRestInTrace = 0;

/// Hands each condition to the innermost of `loops` that it mentions.
void place_guard(std::vector<Loop>& loops, const Guard& guard) {
  for (const Index& condition : guard.conditions()) {
    const auto last = std::find_if(loops.rbegin(), loops.rend() - 1,
                                   [&](const Loop& loop) { return condition.mentions(loop.var); });
    last->guard.require(condition);
  }
}

/// Whether the block would leave its own domain, were the loop to run past its extent.
bool stops_by_itself(const Block& block, const Loop& loop) {
  const auto grows_with_loop = [&](const Term& term) {
    if (!term.mentions([&](const Var& var) { return var == loop.var; })) return true;
    return term.var() && term.scale > 0 && term.extent == Term::kUnbounded;
  };
  return std::ranges::any_of(block.iterators, [&](const Iterator& iterator) {
    if (!std::ranges::all_of(iterator.binding.terms(), grows_with_loop)) return false;
    const Index first_beyond = Substitution(loop.var, loop.extent)(iterator.binding);
    return (first_beyond - iterator.extent).range().min >= 0;
  });
}

std::vector<Index> split_extents(const Loop& loop, const std::vector<int64_t>& factors) {
  const auto rests = std::ranges::count(factors, kRestInTrace);
  if (factors.empty() || rests > 1 || std::ranges::min(factors) < 0) {
    refuse("the factors must be positive, but for at most one that takes the rest");
  }
  int64_t product = 1;
  for (const int64_t factor : factors) product = checked_mul(product, std::max<int64_t>(factor, 1));
  if (rests == 0 && loop.extent != product) {
    refuse("the factors multiply to {}, but loop {} has {} iterations", product, loop.var.name(),
           to_string(loop.extent));
  }
  if (!loop.extent.as_constant() && factors[0] != kRestInTrace) {
    refuse("loop {} has a dynamic extent, so its first factor must take the rest", loop.var.name());
  }
  std::vector<Index> extents;
  extents.reserve(factors.size());
  for (const int64_t factor : factors) {
    extents.push_back(factor == kRestInTrace ? ceil_div(loop.extent, product) : factor);
  }
  return extents;
}

/// split by {kRest, 32}:
///   for i < 100        for i0 < 4
///     Y[i] = ...  =>     for i1 < 32
///                          Y[32 * i0 + i1] = ...  if 32 * i0 + i1 < 100
std::vector<NodeId> split_loop(Program& program, const LoopSite& loop,
                               const std::vector<int64_t>& factors) {
  require_serial(*loop);
  std::vector<Loop> parts;
  std::vector<NodeId> ids;
  Index value;
  Index covered = 1;
  for (const Index& extent : split_extents(*loop, factors)) {
    const Var var = Var::below(loop->var.name() + std::to_string(parts.size()), extent);
    value = value * var.range().count() + var;
    covered = parts.empty() ? extent : covered * *extent.as_constant();
    ids.push_back(parts.emplace_back(Loop{fresh_node_id(), var, extent}).id);
  }

  Guard guard;
  const auto stops = [&](const BlockSite& block) { return stops_by_itself(*block, *loop); };
  if (covered != loop->extent && !std::ranges::all_of(blocks_under(program, loop->id), stops)) {
    const std::optional<int64_t> extent = loop->extent.as_constant();
    if (!extent) refuse("the factors do not divide the dynamic extent of {}", loop->var.name());
    // The extra iterations wrap around, so that regions stay exact, and a guard skips them.
    const int64_t step = std::ranges::max(value.terms(), {}, [&](const Term& term) {
                           return *extent % term.scale == 0 ? term.scale : 0;
                         }).scale;
    guard.require_less(value / step, *extent / step);
    value = value % *extent;
  }
  const Substitution substitution(loop->var, value);
  place_guard(parts, guard.require_all(loop->guard.substituted(substitution)));
  replace(program, loop->id, wrap(std::move(parts), substitute(loop->body, substitution)));
  return ids;
}

/// fuse:
///   for i < 4
///     for j < 8           =>   for ij < 32
///       Y[i, j] = ...            Y[ij / 8, ij % 8] = ...
NodeId fuse_loops(Program& program, const std::vector<LoopSite>& loops) {
  require_directly_nested(loops);
  Index extent = loops[0]->extent;
  std::string name;
  for (const LoopSite& loop : loops) {
    require_serial(*loop);
    name += loop->var.name();
    if (&loop == loops.data()) continue;
    if (!loop->extent.as_constant()) {
      refuse("loop {} has a dynamic extent, and is not the outermost", loop->var.name());
    }
    extent *= *loop->extent.as_constant();
  }

  Loop fused{fresh_node_id(), Var::below(name, extent), extent};
  Substitution substitution;
  Index rest = fused.var;
  for (size_t i = loops.size(); i-- > 1;) {
    const int64_t count = loops[i]->var.range().count();
    substitution.set(loops[i]->var, rest % count);
    rest = rest / count;
  }
  substitution.set(loops[0]->var, rest);
  for (const LoopSite& loop : loops) fused.guard.require_all(loop->guard.substituted(substitution));
  fused.body = substitute(loops.back()->body, substitution);
  replace(program, loops[0]->id, {make_stmt(fused)});
  for (const BlockSite& block : blocks_under(program, fused.id)) require_one_kind(fused, *block);
  return fused.id;
}

/// reorder to {j, i}:
///   for i < 4             for j < 8
///     for j < 8     =>      for i < 4
///
/// Any order of a perfect nest is legal. Only reductions tie its iterations together, and each
/// starts where all its loops are zero, which comes first in every order.
void reorder_loops(Program& program, const std::vector<LoopSite>& loops) {
  if (loops.empty()) refuse("no loop was given");
  const auto depth = [](const LoopSite& loop) { return loop.loops.size(); };
  const LoopSite& outermost = *std::ranges::min_element(loops, {}, depth);
  const LoopSite& innermost = *std::ranges::max_element(loops, {}, depth);
  std::vector<LoopPtr> chain(innermost.loops.begin() + std::ssize(outermost.loops),
                             innermost.loops.end());
  chain.push_back(innermost.node);

  std::vector<Loop> reordered;
  Guard guard;
  auto next = loops.begin();
  for (const LoopPtr& loop : chain) {
    if (loop != innermost.node && loop->body.size() != 1) {
      refuse("loop {} holds more than the next loop", loop->var.name());
    }
    const bool named = std::ranges::count(loops, loop, &LoopSite::node) != 0;
    const Loop& placed = named ? **next++ : *loop;
    if (const auto* multicast = std::get_if<Multicast>(&placed.mode);
        multicast != nullptr && !outermost.is_under(multicast->rank) &&
        std::ranges::count(reordered, multicast->rank, &Loop::id) == 0) {
      refuse("the multicast loop {} would leave its cluster loop", placed.var.name());
    }
    reordered.push_back({placed.id, placed.var, placed.extent, placed.mode});
    guard.require_all(loop->guard);
  }
  if (next != loops.end()) refuse("the loops are not distinct loops of one nest");
  place_guard(reordered, guard);
  replace(program, outermost->id, wrap(std::move(reordered), innermost->body));
}

}  // namespace

constinit const Primitive kSplit = declare<split_loop>("split", {"loop", "factors"});
constinit const Primitive kFuse = declare<fuse_loops>("fuse", {"loops"});
constinit const Primitive kReorder = declare<reorder_loops>("reorder", {"loops"});

std::vector<LoopRef> Schedule::split(LoopRef loop, const std::vector<int64_t>& factors) {
  if (std::ranges::count(factors, kRestInTrace) != 0)
    refuse("split: a factor is 0; the rest is kRest");
  std::vector<int64_t> recorded = factors;
  std::ranges::replace(recorded, kRest, kRestInTrace);
  return record(*state_, kSplit, loop, recorded);
}

LoopRef Schedule::fuse(const std::vector<LoopRef>& loops) { return record(*state_, kFuse, loops); }

void Schedule::reorder(const std::vector<LoopRef>& loops) { record(*state_, kReorder, loops); }

}  // namespace tilewright
