// reindex and cache_write: passing a block's operand or result through a new buffer.

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// A new buffer with one axis for each of some iterators of a block.
struct Cache {
  /// Its element, in terms of those iterators.
  Access access;
  /// A block without a target or a value yet, which has its own twin of each of them.
  Block twin;
  Substitution to_twin;
};

Cache add_cache(Program& program, const std::string& source_name, DType type, Scope scope,
                const std::vector<Iterator>& iterators) {
  Buffer buffer{fmt::format("{}_{}", source_name, to_string(scope)), type};
  buffer.scope = scope;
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

NodeId insert_nest(Program& program, size_t position, Block block) {
  const NodeId id = block.id;
  block.name = program.buffer(block.target.buffer).name;
  program.body.insert(program.body.begin() + static_cast<ptrdiff_t>(position),
                      make_nest(std::move(block)));
  return id;
}

NodeId reindex_factor(Program& program, const BlockSite& site, int64_t which, Scope scope) {
  require_free_standing(program, site);
  const auto factors = factors_of(*site);
  if (!factors) refuse("block {} is no sum of products", site->name);
  if (which != 0 && which != 1) refuse("a product has the factors 0 and 1, not {}", which);
  const Expr& factor = (*factors)[which];

  std::vector<Iterator> used = site->iterators;
  std::erase_if(used, [&](const Iterator& iterator) { return !mentions(factor, iterator.var); });
  std::string name = site->name;
  for_each_load(factor, [&, first = true](const Access& load, const Guard&) mutable {
    if (std::exchange(first, false)) name = program.buffer(load.buffer).name;
  });
  Cache cache = add_cache(program, name, factor.type(), scope, used);

  Block product = *site;
  std::vector<Expr> operands = product.value.as<Apply>()->operands;
  operands[which] = Expr::cast(product.value.type(), program.load(cache.access));
  product.value = Expr::apply(Op::kMul, std::move(operands));
  update(program, std::move(product));

  cache.twin.target = {cache.access.buffer, cache.to_twin(cache.access.indices)};
  cache.twin.value = substitute(factor, cache.to_twin);
  return insert_nest(program, site.nest, std::move(cache.twin));
}

NodeId cache_result(Program& program, const BlockSite& site, Scope scope) {
  require_free_standing(program, site);
  std::vector<Iterator> axes;
  for (const Index& index : site->target.indices) {
    axes.push_back(site->iterators[*iterator_at(*site, index)]);
  }
  const Buffer result = program.buffer(site->target.buffer);
  Cache cache = add_cache(program, result.name, result.type, scope, axes);

  // A guard keeps a padded block within the old buffer, so it goes with the store.
  Block producer = *site;
  cache.twin.guard = std::exchange(producer.guard, {}).substituted(cache.to_twin);
  producer.target = cache.access;
  producer.name = program.buffer(cache.access.buffer).name;
  update(program, std::move(producer));

  cache.twin.target = {site->target.buffer, cache.to_twin(site->target.indices)};
  cache.twin.value = substitute(program.load(cache.access), cache.to_twin);
  return insert_nest(program, site.nest + 1, std::move(cache.twin));
}

}  // namespace

constinit const Primitive kReindex =
    declare<reindex_factor>("reindex", {"block", "factor", "scope"});
constinit const Primitive kCacheWrite = declare<cache_result>("cache_write", {"block", "scope"});

BlockRef Schedule::reindex(BlockRef block, int64_t factor, Scope scope) {
  return record(*state_, kReindex, block, factor, scope);
}

BlockRef Schedule::cache_write(BlockRef block, Scope scope) {
  return record(*state_, kCacheWrite, block, scope);
}

}  // namespace tilewright
