// rolling_update: taking a maximum, and sums that are weighed against it, in one pass.
//
//   for j0                                  M[i] = -inf;  T[i] = 0.0
//     S[i, j] = ...                         for j0
//   for i, j: M[i] max= S[i, j]               S[i, j] = ...
//   for i, j:                         =>      M_before[i] = M[i]
//     E[i, j] = weight(S[i, j], M[i])         M[i] max= S[i, j]
//   for i, j: T[i] += E[i, j]                 M_repair[i] = weight(base(M_before[i]), M[i])
//                                             E[i, j] = weight(S[i, j], M[i])
//                                             T[i] = T[i] * M_repair[i]
//                                             T[i] += E[i, j]
//
// analysis/weights.h has `weight` and `base`. Until the loop ends, E and all that is computed from
// it are relative to the running maximum. So their readers must be among the blocks, and have them
// as a factor.

#include <algorithm>
#include <map>

#include "analysis/dataflow.h"
#include "analysis/masks.h"
#include "analysis/weights.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// How many of the term's factors are `load`. Padding may have put it under a guard.
int count_as_factor(const Expr& term, const Access& load) {
  int count = 0;
  rewrite_factors(term, [&](const Expr& factor) -> std::optional<Expr> {
    if (factor.as<Access>() != nullptr && *factor.as<Access>() == load) ++count;
    if (const auto* where = factor.as<Where>();
        where != nullptr && is_constant(where->outside, 0)) {
      count += count_as_factor(where->inside, load);
    }
    return std::nullopt;
  });
  return count;
}

class RollingUpdate {
 public:
  RollingUpdate(Program& program, NodeId loop) : program_(program), loop_(loop) {}

  void take(NodeId id) {
    raise_producers(id);
    const BlockSite block = locate<Block>(program_, id);
    require_free_standing(program_, block);
    const std::optional<Relative> relative = relative_to(*block);
    std::vector<BlockSite> producers = producers_of(program_, *block);
    std::erase_if(producers, [&](const BlockSite& producer) {
      return relative && !relative->is_inherited &&
             producer->target.buffer == relative->maximum.buffer;
    });
    const Spans spans = spans_finished_in(program_, *block, producers, loop());
    replace(program_, id, {});
    insert_in_loop(program_, *loop(), std::ssize(loop()->body), *block, spans);

    const BlockSite placed = locate<Block>(program_, id);
    require_accumulates_in_order(program_, placed);
    if (relative && block->combine) repair(placed, *relative);
    if (relative && !block->combine) relatives_.emplace(block->target.buffer, *relative);
    if (!block->init) return;
    const LoopPtr first = first_reducing_loop(placed);
    if (first) running_.emplace(block->target.buffer, id);
    const NodeId start = (first ? first : placed.loops_inside(loop_).at(0))->id;
    move_init_before(program_, locate<Block>(program_, id), locate<Loop>(program_, start));
  }

  void require_no_other_reader() const {
    for (const auto& [buffer, relative] : relatives_) {
      const auto is_outside = [&](const BlockSite& reader) { return !reader.is_under(loop_); };
      if (program_.buffer(buffer).role != BufferRole::kTemporary ||
          std::ranges::any_of(readers_of(program_, buffer), is_outside)) {
        refuse("{} is needed against the whole maximum", program_.buffer(buffer).name);
      }
    }
  }

 private:
  /// A block's value has a weight against this running maximum as a factor.
  struct Relative {
    /// In terms of the block's iterators.
    Access maximum;
    Expr rate;
    /// Whether another block computes that weight.
    bool is_inherited = false;
  };

  LoopSite loop() const { return locate<Loop>(program_, loop_); }

  /// The outermost of the loops that a moved block now shares and reduces over; or null.
  LoopPtr first_reducing_loop(const BlockSite& block) const {
    const auto shared = block.loops.end() - std::ssize(block.loops_inside(loop_));
    const auto first = std::find_if(block.loops.begin(), shared, [&](const LoopPtr& each) {
      return feeds_reduction(*each, *block);
    });
    return first == shared ? nullptr : *first;
  }

  /// Puts the nests that the block reads, and that run after the loop's, before it.
  void raise_producers(NodeId id) {
    for (const BlockSite& stale : producers_of(program_, *locate<Block>(program_, id))) {
      if (locate<Block>(program_, stale->id).nest <= loop().nest) continue;
      require_free_standing(program_, locate<Block>(program_, stale->id));
      for (const BlockSite& source : producers_of(program_, *stale)) {
        if (source.nest != loop().nest) continue;
        refuse("block {} must run after {} is complete", stale->name, source->name);
      }
      raise_producers(stale->id);
      const auto nest = [&](size_t i) { return program_.body.begin() + static_cast<ptrdiff_t>(i); };
      const size_t own = locate<Block>(program_, stale->id).nest;
      std::rotate(nest(loop().nest), nest(own), nest(own + 1));
    }
  }

  std::optional<Relative> relative_to(const Block& block) const {
    std::vector<Access> loads = loads_of(block);
    std::erase_if(loads, [&](const Access& load) { return !relatives_.contains(load.buffer); });
    if (loads.empty()) return own_weight(block);
    if (loads.size() > 1 || count_as_factor(block.value, loads[0]) != 1 ||
        block.combine.value_or(Op::kAdd) != Op::kAdd) {
      refuse("block {} is not proportional to {}", block.name,
             program_.buffer(loads[0].buffer).name);
    }
    const Relative& source = relatives_.at(loads[0].buffer);
    const Substitution renamed = iterators_at(*writers_of(program_, loads[0].buffer)[0], loads[0]);
    return Relative{{source.maximum.buffer, renamed(source.maximum.indices)}, source.rate, true};
  }

  std::optional<Relative> own_weight(const Block& block) const {
    const auto* padded = block.value.as<Where>();
    const bool is_padded = padded != nullptr && is_constant(padded->outside, 0);
    const std::optional<Weight> weight = as_weight(is_padded ? padded->inside : block.value);
    const Access* maximum = weight ? weight->maximum.as<Access>() : nullptr;
    if (block.combine || maximum == nullptr || !running_.contains(maximum->buffer) ||
        std::ranges::count(loads_of(block), maximum->buffer, &Access::buffer) != 1) {
      return std::nullopt;
    }
    return Relative{*maximum, weight->rate};
  }

  /// Puts an elementwise block beside `neighbour`, at the elements that `neighbour` writes.
  void insert_beside(NodeId neighbour, ptrdiff_t offset, Block block) {
    const BlockSite site = locate<Block>(program_, neighbour);
    const Region region = region_of(*site, site->target, site.loops_inside(loop_));
    insert_in_loop(program_, *loop(), child_holding(*loop(), site) + offset, std::move(block),
                   {region.begin(), region.end()});
  }

  /// The buffer of factors that bring sums from the last iteration's maximum to this one's.
  BufferId repairs_for(const Relative& relative) {
    for (const auto& [known, buffer] : repairs_) {
      if (known.maximum.buffer == relative.maximum.buffer && known.rate == relative.rate) {
        return buffer;
      }
    }
    const BlockSite maximum = locate<Block>(program_, running_.at(relative.maximum.buffer));
    const Buffer own = program_.buffer(maximum->target.buffer);
    const auto add = [&](std::string_view suffix, ptrdiff_t offset, const Expr& value) {
      Cache cache = add_cache(program_, fmt::format("{}_{}", own.name, suffix), f32, own.scope,
                              result_axes(*maximum));
      cache.twin.name = program_.buffer(cache.access.buffer).name;
      cache.twin.guard = maximum->guard.substituted(cache.to_twin);
      cache.twin.target = {cache.access.buffer, cache.to_twin(cache.access.indices)};
      cache.twin.value = substitute(value, cache.to_twin);
      insert_beside(maximum->id, offset, std::move(cache.twin));
      return cache.access;
    };
    const Expr now = program_.load(maximum->target);
    const Expr before = program_.load(add("before", 0, now));
    const Access repairs = add("repair", 1, Weight{base_of(before), now, relative.rate}.value());
    return repairs_.emplace_back(relative, repairs.buffer).second;
  }

  void repair(const BlockSite& sum, const Relative& relative) {
    require_plain_target(*sum);
    const BlockSite maximum = locate<Block>(program_, running_.at(relative.maximum.buffer));
    const bool has_same_rows = region_of(*sum, relative.maximum, sum.loops_inside(loop_)) ==
                               region_of(*maximum, maximum->target, maximum.loops_inside(loop_));
    const auto varies = [&](const Iterator& iterator) {
      return iterator.reduces && mentions(program_.load(relative.maximum), iterator.var);
    };
    const LoopPtr first = first_reducing_loop(sum);
    if (!first || first->id != first_reducing_loop(maximum)->id || !has_same_rows ||
        std::ranges::any_of(sum->iterators, varies)) {
      refuse("blocks {} and {} do not run along the same rows", maximum->name, sum->name);
    }
    const Access factor{repairs_for(relative), relative.maximum.indices};
    Block scale{fresh_node_id(), sum->name + "_repair"};
    Substitution to_twin;
    for (const Iterator& axis : result_axes(*sum)) {
      scale.iterators.push_back({Var::below(axis.var.name(), axis.extent), axis.extent});
      to_twin.set(axis.var, scale.iterators.back().var);
    }
    scale.guard = sum->guard.substituted(to_twin);
    scale.target = {sum->target.buffer, to_twin(sum->target.indices)};
    scale.value = substitute(
        Expr::apply(Op::kMul, {program_.load(sum->target), program_.load(factor)}), to_twin);
    insert_beside(sum->id, 0, std::move(scale));
  }

  Program& program_;
  NodeId loop_;
  /// The reductions that go on from one iteration to the next, by their buffers.
  std::map<BufferId, NodeId> running_;
  std::map<BufferId, Relative> relatives_;
  std::vector<std::pair<Relative, BufferId>> repairs_;
};

void roll_blocks(Program& program, const std::vector<BlockSite>& blocks, const LoopSite& loop) {
  RollingUpdate update(program, loop->id);
  for (const BlockSite& block : blocks) {
    if (block.nest == loop.nest) refuse("block {} is in the loop's nest already", block->name);
    update.take(block->id);
  }
  update.require_no_other_reader();
}

}  // namespace

constinit const Primitive kRollingUpdate =
    declare<roll_blocks>("rolling_update", {"blocks", "loop"});

void Schedule::rolling_update(const std::vector<BlockRef>& blocks, LoopRef loop) {
  record(*state_, kRollingUpdate, blocks, loop);
}

}  // namespace tilewright
