// pad: growing a block's domain to whole tiles.
//
// Growth spreads through shared and register buffers, to the blocks on their other side, and stops
// at global memory. There a load outside the tensor gives zero, and a store is skipped.

#include <algorithm>
#include <map>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/padding.h"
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
      if (iterator.reduces && !zero_fill_factors(block, iterator.var)) {
        growth.fill = identity_of(*block.combine, block.value.type());
      }
    }
  }

  /// An iterator of a block that computes the elements of a buffer.
  struct Origin {
    BlockSite block;
    size_t position = 0;
  };

  /// Where `value` comes from along `var`, if it is a load of a shared or register buffer. Looks
  /// through plain copies, so that these stay plain.
  std::optional<Origin> origin_of(const Expr& value, const Var& var) const {
    if (const auto* cast = value.as<Apply>(); cast != nullptr && cast->op == Op::kCast) {
      return origin_of(cast->operands[0], var);
    }
    const auto* load = value.as<Access>();
    if (load == nullptr || is_global(load->buffer)) return std::nullopt;
    const auto axis = std::ranges::find(load->indices, Index(var));
    const BlockSite writer = writers_of(program_, load->buffer).back();
    if (axis == load->indices.end() || writer->combine) return std::nullopt;
    const size_t position =
        *iterator_at(*writer, writer->target.indices[axis - load->indices.begin()]);
    return origin_of(writer->value, writer->iterators[position].var)
        .value_or(Origin{writer, position});
  }

  /// Makes the added terms of a sum of products 0 * 0, if blocks of their own copy both factors.
  /// Then the product needs no guard, and can be a tensor-core instruction.
  bool zero_fill_factors(const Block& block, const Var& reduced) {
    const auto factors = factors_of(block);
    if (!factors) return false;
    const std::array origins{origin_of((*factors)[0], reduced), origin_of((*factors)[1], reduced)};
    if (!origins[0] || !origins[1]) return false;
    for (const std::optional<Origin>& origin : origins) {
      const Block& writer = *origin->block;
      growths_.at(writer.id).at(origin->position).fill = Scalar::of(writer.value.type(), 0);
    }
    return true;
  }

  Block grown(const BlockSite& site) const {
    std::map<size_t, Index> extents;
    for (const auto& [position, growth] : growths_.at(site->id)) extents[position] = growth.extent;
    Block block = with_larger_extents(program_, *site, extents);
    for (const auto& [position, growth] : growths_.at(site->id)) {
      const Iterator& iterator = block.iterators[position];
      const Guard inside = Guard().require_less(iterator.var, site->iterators[position].extent);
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
