#include "analysis/padding.h"

#include <algorithm>
#include <utility>

#include "analysis/dataflow.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

/// The block's value, with a guard on each load that the `wide` iterators can take out of bounds.
Expr kept_in_bounds(const Program& program, const Block& block, const std::vector<Var>& wide) {
  const auto is_wide = [&](const Var& var) { return std::ranges::count(wide, var) != 0; };
  return replace_loads(block.value, [&](const Expr& load) {
    const Access& access = *load.as<Access>();
    const Buffer& buffer = program.buffer(access.buffer);
    Guard bounds;
    for (size_t axis = 0; axis < access.indices.size(); ++axis) {
      const Index& index = access.indices[axis];
      const Guard within = Guard().require_within(index, buffer.shape[axis]);
      // A guard leaves out what its other conditions imply, which wider ranges may undo.
      bool is_exposed = false;
      for_each_load(block.value, [&](const Access& other, const Guard& around) {
        is_exposed =
            is_exposed || (other == access && around.mentions(is_wide) && !around.implies(within) &&
                           !spanning_iterator(program, block, access, axis));
      });
      if (index.mentions(is_wide) ? buffer.scope == Scope::kGlobal : is_exposed) {
        bounds.require_all(within);
      }
    }
    return Expr::where(bounds, load, Expr::constant(Scalar::of(load.type(), 0)));
  });
}

/// A distance that is a remainder loses its modulus where its old range made that needless.
Expr with_shifts_in_range(const Expr& value) {
  if (const auto* where = value.as<Where>()) {
    return Expr::where(where->guard, with_shifts_in_range(where->inside),
                       with_shifts_in_range(where->outside));
  }
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return value;
  std::vector<Expr> operands = map_to_vector(apply->operands, with_shifts_in_range);
  if (apply->op == Op::kShiftRight && operands[1].as<Index>() != nullptr) {
    operands[1] = Expr::index(*operands[1].as<Index>() % kWordBits);
  }
  return with_operands(value, std::move(operands));
}

/// The `bound` of a condition `iterator < bound` in the block's guard, if only sizes move it.
std::optional<Index> guarded_extent(const Program& program, const Block& block,
                                    const Iterator& iterator) {
  const auto is_no_size = [&](const Var& var) {
    return std::ranges::count(program.sizes, var) == 0;
  };
  for (const Index& condition : block.guard.conditions()) {
    Index bound = condition + iterator.var + 1;
    if (!bound.mentions(is_no_size)) return bound;
  }
  return std::nullopt;
}

/// The bound on which all readers of a buffer agree, along one of its axes.
std::optional<Index> read_extent(const Program& program, BufferId buffer, size_t axis) {
  std::optional<Index> agreed;
  for (const BlockSite& reader : readers_of(program, buffer)) {
    for (const Access& load : loads_of(*reader)) {
      // A block that updates an element in place passes it to no other.
      if (load.buffer != buffer || load == reader->target) continue;
      const std::optional<size_t> position = iterator_at(*reader, load.indices[axis]);
      if (!position) return std::nullopt;
      const std::optional<Index> used = used_extent(program, *reader, reader->iterators[*position]);
      if (!used || (agreed && agreed != used)) return std::nullopt;
      agreed = used;
    }
  }
  return agreed;
}

}  // namespace

std::optional<size_t> spanning_iterator(const Program& program, const Block& block,
                                        const Access& access, size_t axis) {
  const std::optional<size_t> position = iterator_at(block, access.indices[axis]);
  const Index& extent = program.buffer(access.buffer).shape[axis];
  return position && block.iterators[*position].extent == extent ? position : std::nullopt;
}

Block with_larger_extents(const Program& program, Block block,
                          const std::map<size_t, Index>& extents) {
  Substitution widened;
  std::vector<Var> wide;
  for (const auto& [position, extent] : extents) {
    Iterator& iterator = block.iterators[position];
    wide.push_back(Var::below(iterator.var.name(), extent));
    widened.set(std::exchange(iterator.var, wide.back()), wide.back());
    iterator.extent = extent;
  }
  block.guard = block.guard.substituted(widened);
  block.target.indices = widened(block.target.indices);
  block.value = with_shifts_in_range(substitute(block.value, widened));
  block.value = kept_in_bounds(program, block, wide);
  return block;
}

std::optional<Index> used_extent(const Program& program, const Block& block,
                                 const Iterator& iterator) {
  if (iterator.reduces) return std::nullopt;
  if (std::optional<Index> guarded = guarded_extent(program, block, iterator)) return guarded;
  const auto& [buffer, indices] = block.target;
  const auto axis = std::ranges::find(indices, Index(iterator.var));
  if (axis == indices.end() || program.buffer(buffer).scope == Scope::kGlobal) return std::nullopt;
  return read_extent(program, buffer, axis - indices.begin());
}

}  // namespace tilewright
