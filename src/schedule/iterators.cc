// transform_block_layout and split_iterator: walking a block's domain by other iterators.

#include <algorithm>
#include <numeric>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A one-to-one map between a block's iterators and new ones.
struct IteratorMap {
  /// The new ones. Each binding is the iterator's value in terms of the old ones.
  std::vector<Iterator> iterators;
  /// Each old one, in terms of the new.
  Substitution old_values;

  Var add(std::string name, const Index& extent, bool reduces, Index value) {
    iterators.push_back({Var::below(std::move(name), extent), extent, reduces, std::move(value)});
    return iterators.back().var;
  }
};

/// Gives the temporary that `writer` wrote the new spatial iterators as its axes, in all its
/// readers too. Returns the new target.
Access reshape_result(Program& program, const Block& writer, const IteratorMap& map) {
  Access target{writer.target.buffer};
  Buffer buffer = program.buffer(target.buffer);
  buffer.shape.clear();
  std::vector<Index> element;
  for (const Iterator& iterator : map.iterators) {
    if (iterator.reduces) continue;
    buffer.shape.push_back(iterator.extent);
    target.indices.emplace_back(iterator.var);
    element.push_back(iterator.binding);
  }
  program.replace(target.buffer, std::move(buffer));

  for (const BlockSite& reader : readers_of(program, target.buffer)) {
    replace_loads_of(program, reader, target.buffer, [&](const Access& access) {
      return program.load({target.buffer, iterators_at(writer, access)(element)});
    });
  }
  return target;
}

/// Division forgets an iterator of extent 1. This puts it back into each load of a temporary that
/// is element by element but for that.
Expr with_unit_iterators(const Program& program, const Block& block) {
  Substitution units_as_zero;
  std::vector<Index> shape;
  std::vector<Index> element;
  for (const Iterator& iterator : block.iterators) {
    if (iterator.extent == 1) units_as_zero.set(iterator.var, 0);
    shape.push_back(iterator.extent);
    element.emplace_back(iterator.var);
  }
  return replace_loads(block.value, [&](const Expr& load) {
    const Access& access = *load.as<Access>();
    const Buffer& buffer = program.buffer(access.buffer);
    const bool is_elementwise = buffer.role == BufferRole::kTemporary && buffer.shape == shape &&
                                units_as_zero(access.indices) == units_as_zero(element);
    return is_elementwise ? program.load({access.buffer, element}) : load;
  });
}

/// Readers that have been scheduled rely on the buffer's shape, as the caller does on an output's.
bool can_reshape_result(const Program& program, const Block& writer) {
  const Buffer& buffer = program.buffer(writer.target.buffer);
  return buffer.role == BufferRole::kTemporary && has_plain_target(writer) &&
         buffer.layout.axes.empty() && buffer.strides.empty() &&
         !is_table(program, writer.target.buffer) &&
         std::ranges::all_of(
             readers_of(program, writer.target.buffer),
             [&](const BlockSite& reader) { return is_unscheduled(program, reader); });
}

void change_iterators(Program& program, const BlockSite& site, const IteratorMap& map) {
  require_unscheduled(program, site);
  Block block = *site;
  block.iterators = map.iterators;
  block.value = substitute(block.value, map.old_values);
  if (!block.combine) block.value = with_unit_iterators(program, block);
  if (can_reshape_result(program, *site)) {
    block.target = reshape_result(program, *site, map);
    block.guard = {};  // The buffer now has room for all of a padded block.
  } else {
    block.target.indices = map.old_values(block.target.indices);
    block.guard = block.guard.substituted(map.old_values);
  }
  program.body[site.nest] = make_nest(std::move(block));
}

void add_fused(IteratorMap& map, const Block& block, const std::vector<int64_t>& group) {
  const Iterator& first = block.iterators[group[0]];
  std::string name = first.var.name();
  Index extent = first.extent;
  Index value = first.var;
  for (size_t i = 1; i < group.size(); ++i) {
    const Iterator& next = block.iterators[group[i]];
    if (next.reduces != first.reduces) {
      refuse("one of the iterators {} and {} reduces", first.var.name(), next.var.name());
    }
    if (!next.extent.as_constant()) {
      refuse("iterator {} has a dynamic extent, and is not the first of its group",
             next.var.name());
    }
    name += next.var.name();
    extent *= *next.extent.as_constant();
    value = value * next.var.range().count() + next.var;
  }
  Index rest = map.add(std::move(name), extent, first.reduces, std::move(value));
  for (size_t i = group.size(); i-- > 1;) {
    const Var& old = block.iterators[group[i]].var;
    map.old_values.set(old, rest % old.range().count());
    rest = rest / old.range().count();
  }
  map.old_values.set(first.var, rest);
}

/// transform_block_layout by {{0, 1}}. Unlike `fuse`, it changes the block's own iterators:
///   for i < 4, j < 8: Y[i, j] = ...    =>    for ij < 32: Y[ij / 8, ij % 8] = ...
void regroup_iterators(Program& program, const BlockSite& block,
                       const std::vector<std::vector<int64_t>>& groups) {
  std::vector<int64_t> all(block->iterators.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<int64_t> named;
  for (const std::vector<int64_t>& group : groups) {
    named.insert(named.end(), group.begin(), group.end());
  }
  if (!std::ranges::is_permutation(named, all)) {
    refuse("the groups must name each of the {} iterators of {} once", all.size(), block->name);
  }
  IteratorMap map;
  for (const std::vector<int64_t>& group : groups) {
    if (group.empty()) {
      map.add("unit", 1, /*reduces=*/false, 0);
    } else {
      add_fused(map, *block, group);
    }
  }
  change_iterators(program, block, map);
}

/// split_iterator by 25. Unlike `split`, it changes the block's own iterators:
///   for i < 100: Y[i] = ...    =>    for i0 < 4, i1 < 25: Y[25 * i0 + i1] = ...
void cut_iterator(Program& program, const BlockSite& block, int64_t position, int64_t inner) {
  if (position < 0 || position >= std::ssize(block->iterators)) {
    refuse("block {} has no iterator {}", block->name, position);
  }
  IteratorMap map;
  for (const Iterator& old : block->iterators) {
    const std::string& name = old.var.name();
    if (&old != &block->iterators[position]) {
      map.old_values.set(old.var, map.add(name, old.extent, old.reduces, old.var));
      continue;
    }
    if (inner < 1 || old.extent % inner != 0) {
      refuse("{} does not divide the extent {} of iterator {}", inner, to_string(old.extent), name);
    }
    const Index high = map.add(name + "0", old.extent / inner, old.reduces, old.var / inner);
    const Index low = map.add(name + "1", inner, old.reduces, old.var % inner);
    map.old_values.set(old.var, high * inner + low);
  }
  change_iterators(program, block, map);
}

}  // namespace

constinit const Primitive kTransformBlockLayout =
    declare<regroup_iterators>("transform_block_layout", {"block", "groups"});
constinit const Primitive kSplitIterator =
    declare<cut_iterator>("split_iterator", {"block", "position", "inner"});

void Schedule::transform_block_layout(BlockRef block,
                                      const std::vector<std::vector<int64_t>>& groups) {
  record(*state_, kTransformBlockLayout, block, groups);
}

void Schedule::split_iterator(BlockRef block, int64_t position, int64_t inner) {
  record(*state_, kSplitIterator, block, position, inner);
}

}  // namespace tilewright
