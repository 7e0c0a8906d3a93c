#include "analysis/row_groups.h"

#include <algorithm>
#include <ranges>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"

namespace tilewright {
namespace {

bool is_same_element(const Lookup& a, const Lookup& b) {
  return a.table == b.table && a.indices == b.indices;
}

Expr with_lookups_replaced(const Expr& value, const LookupRewriter& replace) {
  return replace_indices(value,
                         [&](const Index& index) { return replace_lookups(index, replace); });
}

/// Narrows `common` to the conditions that `other` has too.
void keep_common(std::optional<Guard>& common, const Guard& other) {
  Guard both;
  for (const Index& condition : (common ? *common : other).conditions()) {
    if (other.implies(Guard().require(condition))) both.require(condition);
  }
  common = both;
}

/// Where a reader needs the element that it loads, in terms of the block that writes it.
Guard where_read(const Program& program, const Block& writer, const Block& reader,
                 const Access& load) {
  Substitution to_writer;
  for (size_t axis = 0; axis < load.indices.size(); ++axis) {
    const std::optional<Var> var = load.indices[axis].as_var();
    if (iterator_at(reader, load.indices[axis]) && to_writer.find(*var) == nullptr) {
      to_writer.set(*var, writer.target.indices[axis]);
    }
  }
  const auto is_readers_own = [&](const Var& var) {
    return iterator_at(reader, var) && to_writer.find(var) == nullptr;
  };
  const Guard used = where_used(program, reader);
  Guard read;
  for (const Index& condition : used.conditions()) {
    if (!condition.mentions(is_readers_own)) read.require(to_writer(condition));
  }
  return read;
}

}  // namespace

Index Rows::count() const {
  Index count = iterators.front().extent;
  for (const Iterator& inner : iterators | std::views::drop(1)) count *= inner.extent.constant();
  return count;
}

bool Rows::has(const Var& var) const {
  return std::ranges::count(iterators, var, &Iterator::var) != 0;
}

Substitution Rows::at(const Index& row) const {
  Substitution values;
  Index rest = row;
  for (const Iterator& inner : iterators | std::views::drop(1) | std::views::reverse) {
    values.set(inner.var, rest % inner.extent.constant());
    rest = rest / inner.extent.constant();
  }
  values.set(iterators.front().var, rest);
  return values;
}

Index RowKey::at(const Index& row) const { return rows.at(row)(look_up(lookup, range)); }

std::optional<RowKey> row_key(const Block& block, size_t factor) {
  const auto factors = factors_of(block);
  if (!factors) return std::nullopt;
  std::optional<RowKey> key;
  const Expr rest = with_lookups_replaced(factors->at(factor), [&](const Lookup& lookup,
                                                                   Interval range) {
    Index own = look_up(lookup, range);
    Rows rows{block.iterators};
    std::erase_if(rows.iterators, [&](const Iterator& each) { return !own.mentions(each.var); });
    if (!key && !rows.iterators.empty() &&
        std::ranges::none_of(rows.iterators, &Iterator::reduces)) {
      key = {rows, lookup, range};
    }
    if (!key || !is_same_element(lookup, key->lookup)) return own;
    key->range = {std::min(key->range.min, range.min), std::max(key->range.max, range.max)};
    return Index(Var("key", range));
  });
  if (!key || mentions(rest, [&](const Var& var) { return key->rows.has(var); })) {
    return std::nullopt;
  }
  const auto is_fixed = [](const Iterator& inner) {
    return inner.extent.as_constant().value_or(0) > 0;
  };
  const bool are_numbered =
      std::ranges::all_of(key->rows.iterators | std::views::drop(1), is_fixed) &&
      key->rows.count().range().max > 0;
  return are_numbered ? key : std::nullopt;
}

bool sort_alike(const RowKey& a, const RowKey& b) {
  const Var row = Var::below("row", a.rows.count());
  return a.rows.count() == b.rows.count() && a.at(row) == b.at(row);
}

Expr with_key_of(const Expr& value, const RowKey& key, const Index& row) {
  return with_lookups_replaced(value, [&](const Lookup& lookup, Interval range) {
    const bool is_decided = is_same_element(lookup, key.lookup) && range.min >= key.range.min &&
                            range.max <= key.range.max;
    return is_decided ? key.rows.at(row)(look_up(lookup, range)) : look_up(lookup, range);
  });
}

Guard where_used(const Program& program, const Block& block) {
  Guard used;
  for (const Index& condition : block.guard.conditions()) {
    if (has_lookup(condition)) used.require(condition);
  }
  const BufferId result = block.target.buffer;
  if (program.buffer(result).scope == Scope::kGlobal || !has_plain_target(block)) return used;
  std::optional<Guard> read;
  for (const BlockSite& reader : readers_of(program, result)) {
    for (const Access& load : loads_of(*reader)) {
      // A block that updates an element in place passes it to no other.
      if (load.buffer != result || load == reader->target) continue;
      keep_common(read, where_read(program, block, *reader, load));
      if (read->empty()) return used;
    }
  }
  return used.require_all(read.value_or(Guard()));
}

Guard where_used(const Program& program, const LoopSite& loop) {
  const auto is_inside = [&](const BlockSite& block) { return block.is_under(loop->id); };
  std::optional<Guard> common;
  for (const BlockSite& block : blocks_under(program, loop->id)) {
    if (feeds_reduction(*loop, *block)) return {};
    const BufferId result = block->target.buffer;
    if (program.buffer(result).scope != Scope::kGlobal &&
        std::ranges::all_of(users_of(program, result), is_inside)) {
      continue;
    }
    const std::vector<LoopPtr> inner = block.loops_inside(loop->id);
    const Guard used =
        where_used(program, *block).substituted(bindings_of(*block)).substituted(only_steps(inner));
    Guard anywhere;
    for (const Index& condition : used.conditions()) {
      const Separated parts = separate(condition, is_index_of(inner));
      if (parts.outer.mentions(loop->var)) anywhere.require(parts.outer + parts.inner.range().max);
    }
    keep_common(common, anywhere);
    if (common->empty()) break;
  }
  return common.value_or(Guard());
}

}  // namespace tilewright
