// pad: growing a block's domain to whole tiles.
//
// Growth spreads through shared and register buffers, to the blocks on their other side, and stops
// at global memory. There a load outside the tensor gives zero, and a store is skipped.

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/masks.h"
#include "analysis/padding.h"
#include "analysis/weights.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

class Padder {
 public:
  explicit Padder(Program& program) : program_(program) {}

  /// Gives an iterator a larger extent, and spreads it.
  void grow(const BlockSite& block, size_t position, const Index& extent) {
    require_unscheduled(program_, block);
    const Iterator& iterator = block->iterators[position];
    const auto [entry, is_new] = growths_[block->id].try_emplace(position, Growth{extent});
    if (entry->second.extent != extent) {
      refuse("iterator {} of block {} would get two extents", iterator.var.name(), block->name);
    }
    if (!is_new) return;
    grown_.emplace(block.nest, block);
    for (const Access& access : local_accesses(*block)) {
      for (size_t axis = 0; axis < access.indices.size(); ++axis) {
        if (!access.indices[axis].mentions(iterator.var)) continue;
        if (!spanning_iterator(program_, *block, access, axis)) {
          refuse("block {} does not index {} by {} alone", block->name,
                 program_.buffer(access.buffer).name, iterator.var.name());
        }
        grow_axis(access.buffer, axis, extent);
      }
    }
  }

  void apply() {
    for (const auto& [nest, block] : grown_) mask_added_terms(*block);
    for (const auto& [nest, block] : grown_) program_.body[nest] = make_nest(grown(block));
    for (const auto& [axis, extent] : axes_) {
      Buffer buffer = program_.buffer(axis.first);
      buffer.shape[axis.second] = extent;
      program_.replace(axis.first, std::move(buffer));
    }
  }

 private:
  struct Growth {
    Index extent;
    /// The block's value where the iterator is beyond its old extent. If unset, any will do.
    std::optional<Scalar> fill;
    /// In a sum of products: the factors that are to be zero there.
    std::vector<size_t> masked_factors;
  };

  bool is_global(BufferId buffer) const { return program_.buffer(buffer).scope == Scope::kGlobal; }

  std::vector<Access> local_accesses(const Block& block) const {
    std::vector<Access> accesses = loads_of(block);
    accesses.push_back(block.target);
    std::erase_if(accesses, [&](const Access& access) { return is_global(access.buffer); });
    return accesses;
  }

  void grow_axis(BufferId buffer, size_t axis, const Index& extent) {
    axes_[{buffer, axis}] = extent;
    for (const BlockSite& block : users_of(program_, buffer)) {
      if (block->target.buffer == buffer &&
          !spanning_iterator(program_, *block, block->target, axis)) {
        refuse("no iterator of block {} spans axis {} of its result", block->name, axis);
      }
      for (const Access& access : local_accesses(*block)) {
        if (access.buffer != buffer) continue;
        if (const auto position = spanning_iterator(program_, *block, access, axis))
          grow(block, *position, extent);
      }
    }
  }

  /// Has the terms that each reduction has gained change nothing.
  void mask_added_terms(const Block& block) {
    for (auto& [position, growth] : growths_.at(block.id)) {
      const Iterator& iterator = block.iterators[position];
      if (!iterator.reduces || hide_from_weights(block, iterator.var) ||
          zero_fill_factors(block, iterator.var, growth)) {
        continue;
      }
      const Scalar identity = identity_of(*block.combine, block.value.type());
      if (beyond_edge(block.value, iterator.var) != Expr::constant(identity))
        growth.fill = identity;
    }
  }

  /// An iterator of a block that computes the elements of a buffer.
  struct Origin {
    BlockSite block;
    size_t position = 0;
  };

  Growth& growth_of(const Origin& origin) {
    return growths_.at(origin.block->id).at(origin.position);
  }

  /// The elementwise writer of a shared or register buffer that `load` indexes by `var`.
  std::optional<Origin> writer_of(const Access& load, const Var& var) const {
    if (is_global(load.buffer)) return std::nullopt;
    const auto axis = std::ranges::find(load.indices, Index(var));
    const BlockSite writer = writers_of(program_, load.buffer).back();
    if (axis == load.indices.end() || writer->combine) return std::nullopt;
    return Origin{writer,
                  *iterator_at(*writer, writer->target.indices[axis - load.indices.begin()])};
  }

  /// Where `value` comes from along `var`, if it is a load of a shared or register buffer. Looks
  /// through plain copies, so that these stay plain.
  std::optional<Origin> origin_of(const Expr& value, const Var& var) const {
    if (const auto* cast = value.as<Apply>(); cast != nullptr && cast->op == Op::kCast) {
      return origin_of(cast->operands[0], var);
    }
    const auto* load = value.as<Access>();
    const std::optional<Origin> own = load != nullptr ? writer_of(*load, var) : std::nullopt;
    if (!own) return std::nullopt;
    return origin_of(own->block->value, own->block->iterators[own->position].var).value_or(*own);
  }

  /// Makes the added terms of a sum of products 0 * 0, unless it reads only global memory. A
  /// factor that a block of its own copies is zeroed there. If both are, the product needs no
  /// guard, and can be a tensor-core instruction.
  bool zero_fill_factors(const Block& block, const Var& reduced, Growth& growth) {
    const auto factors = factors_of(block);
    if (!factors) return false;
    if (local_accesses(block).size() == (is_global(block.target.buffer) ? 0 : 1)) return false;
    for (const size_t i : {0, 1}) {
      if (is_constant(beyond_edge(factors->at(i), reduced), 0)) continue;
      if (const std::optional<Origin> origin = origin_of(factors->at(i), reduced)) {
        growth_of(*origin).fill = Scalar::of(origin->block->value.type(), 0);
      } else {
        growth.masked_factors.push_back(i);
      }
    }
    return true;
  }

  /// Where only a maximum and its weights (analysis/weights.h) read a buffer, fills that with -inf.
  /// The weights are then zero, so that one guard serves all the reductions of a row.
  bool hide_from_weights(const Block& maximum, const Var& reduced) {
    const auto* term = maximum.value.as<Access>();
    if (maximum.combine != Op::kMax || term == nullptr || is_global(term->buffer)) return false;
    const std::vector<BlockSite> readers = readers_of(program_, term->buffer);
    const auto weighs = [](const BlockSite& reader) {
      return as_weight(reader->value).has_value();
    };
    const std::optional<Origin> origin = writer_of(*term, reduced);
    if (!origin || readers.size() != 2 || std::ranges::none_of(readers, weighs)) return false;
    growth_of(*origin).fill = identity_of(Op::kMax, maximum.value.type());
    return true;
  }

  /// What is known of a value where `var` is beyond its old extent.
  Expr beyond_edge(const Expr& value, const Var& var) {
    return folded(replace_loads(value, [&](const Expr& load) {
      const std::optional<Origin> origin = writer_of(*load.as<Access>(), var);
      if (!origin) return load;
      const Block& writer = *origin->block;
      if (const std::optional<Scalar>& fill = growth_of(*origin).fill) {
        // Only the weights rely on a fill of -inf, and no product will replace that by zero.
        return std::isinf(fill->as_double()) ? Expr::constant(*fill) : load;
      }
      const Expr known = beyond_edge(writer.value, writer.iterators[origin->position].var);
      return known.as<Scalar>() != nullptr ? known : load;
    }));
  }

  Block grown(const BlockSite& site) const {
    std::map<size_t, Index> extents;
    for (const auto& [position, growth] : growths_.at(site->id)) extents[position] = growth.extent;
    Block block = with_larger_extents(program_, *site, extents);
    for (const auto& [position, growth] : growths_.at(site->id)) {
      const Iterator iterator = block.iterators[position];
      const Guard inside = Guard().require_less(iterator.var, site->iterators[position].extent);
      for (const size_t i : growth.masked_factors) {
        const Expr factor = factors_of(block)->at(i);
        const Expr zero = Expr::constant(Scalar::of(factor.type(), 0));
        block = with_factor(Block(block), i, Expr::where(inside, factor, zero));
      }
      if (growth.fill) block.value = Expr::where(inside, block.value, Expr::constant(*growth.fill));
      const bool has_room = !is_global(block.target.buffer) &&
                            std::ranges::count(block.target.indices, Index(iterator.var)) != 0;
      if (!iterator.reduces && !has_room) block.guard.require_all(inside);
    }
    return block;
  }

  Program& program_;
  /// By their nests.
  std::map<size_t, BlockSite> grown_;
  /// By block, then by the iterator's position.
  std::map<NodeId, std::map<size_t, Growth>> growths_;
  std::map<std::pair<BufferId, size_t>, Index> axes_;
};

/// pad of Y, to a multiple of 32:
///   for i < 100                       for i < 128
///     X_shared[i] = X[i]        =>      X_shared[i] = X[i] where i < 100 else 0.0
///   for i < 100                       for i < 128
///     Y[i] = exp(X_shared[i])           Y[i] = exp(X_shared[i])  if i < 100
void pad_block(Program& program, const BlockSite& block, const std::vector<int64_t>& multiples) {
  if (multiples.size() != block->iterators.size()) {
    refuse("block {} has {} iterators, not {}", block->name, block->iterators.size(),
           multiples.size());
  }
  Padder padder(program);
  for (size_t i = 0; i < multiples.size(); ++i) {
    if (multiples[i] < 1) refuse("a multiple must be positive, not {}", multiples[i]);
    const Index& extent = block->iterators[i].extent;
    const Index padded = ceil_div(extent, multiples[i]) * multiples[i];
    if (padded != extent) padder.grow(block, i, padded);
  }
  padder.apply();
}

}  // namespace

constinit const Primitive kPad = declare<pad_block>("pad", {"block", "multiples"});

void Schedule::pad(BlockRef block, const std::vector<int64_t>& multiples) {
  record(*state_, kPad, block, multiples);
}

}  // namespace tilewright
