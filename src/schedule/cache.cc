// reindex, cache_read and cache_write: passing a block's operand or result through a new buffer.

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "schedule/halo.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

std::string cache_name(const std::string& source, Scope scope) {
  return fmt::format("{}_{}", source, to_string(scope));
}

/// What `reindex` copies of a block that is no reduction: a load, which no guard may protect.
Expr require_plain_load(const Program& program, const Block& block, int64_t which) {
  if (which == kResult) refuse("a block's result is cached by cache_write");
  const std::string& name = program.buffer(operand_buffer(block, which)).name;
  const Access load = loads_of(block)[which];
  for_each_load(block.value, [&](const Access& other, const Guard& guard) {
    if (other != load || (guard.empty() && block.guard.empty())) return;
    refuse("block {} reads {} under a guard", block.name, name);
  });
  return program.load(load);
}

Block with_load_replaced(Block block, const Expr& load, const Expr& replacement) {
  block.value = replace_loads(block.value,
                              [&](const Expr& each) { return each == load ? replacement : each; });
  return block;
}

/// In a lone block that is no reduction, the factors are its loads.
/// reindex of factor 0:
///                                             for i, k: A_shared[i, k] = A[k, i]
///   for i, k: C[i] += A[k, i] * B[k]    =>    for i, k: C[i] += A_shared[i, k] * B[k]
NodeId reindex_factor(Program& program, const std::vector<BlockSite>& readers, int64_t which,
                      Scope scope) {
  if (readers.empty()) refuse("no block was given");
  const BlockSite site = std::ranges::min(readers, {}, &BlockSite::nest);
  const bool is_load = readers.size() == 1 && !site->combine;
  const Expr factor =
      is_load ? require_plain_load(program, *site, which) : require_factor(*site, which);
  for (const BlockSite& reader : readers) {
    require_free_standing(program, reader);
    if (!is_load && !share_factor(*reader, *site, which)) {
      refuse("blocks {} and {} do not have factor {} in common", site->name, reader->name, which);
    }
  }

  std::vector<Iterator> used = site->iterators;
  std::erase_if(used, [&](const Iterator& iterator) { return !mentions(factor, iterator.var); });
  std::string name = site->name;
  for_each_load(factor, [&, first = true](const Access& load, const Guard&) mutable {
    if (std::exchange(first, false)) name = program.buffer(load.buffer).name;
  });
  Cache cache = add_cache(program, cache_name(name, scope), factor.type(), scope, used);

  for (const BlockSite& reader : readers) {
    const Expr load = substitute(program.load(cache.access), *same_domain(*site, *reader));
    update(program,
           is_load ? with_load_replaced(*reader, factor, load) : with_factor(*reader, which, load));
  }

  cache.twin.target = {cache.access.buffer, cache.to_twin(cache.access.indices)};
  cache.twin.value = substitute(factor, cache.to_twin);
  return insert_nest(program, site.nest, std::move(cache.twin));
}

/// One iterator for each axis of a shape, named after what indexes it in `load`.
std::vector<Iterator> axes_of(const std::vector<Index>& shape, const Access& load) {
  std::vector<Iterator> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<Var> var = load.indices[axis].as_var();
    const std::string name = var ? var->name() : fmt::format("a{}", axis);
    axes.push_back({Var::below(name, shape[axis]), shape[axis]});
  }
  return axes;
}

/// A load runs only within its buffer, so a lookup that is a whole index may saturate there. What
/// a tile needs of a cache then never lies outside it.
std::vector<Index> saturated(std::vector<Index> indices, const std::vector<Index>& shape) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const Index index = indices[axis];
    indices[axis] = replace_lookups(index, [&](const Lookup& lookup, Interval range) {
      const Interval within{std::max<int64_t>(range.min, 0),
                            std::min(range.max, shape[axis].range().max - 1)};
      const bool is_whole = index == look_up(lookup, range) && within.min <= within.max;
      return look_up(lookup, is_whole && shape[axis].as_constant() ? within : range);
    });
  }
  return indices;
}

/// cache_read:
///                                          for i < 100: X_shared[i] = X[i]
///   for i < 100: Y[i] = exp(X[i])    =>    for i < 100: Y[i] = exp(X_shared[i])
NodeId cache_operand(Program& program, std::vector<BlockSite> readers, int64_t operand,
                     Scope scope) {
  if (readers.empty()) refuse("no block was given");
  if (operand == kResult) refuse("a block's result is cached by cache_write");
  const BufferId id = operand_buffer(*readers[0], operand);
  const Buffer source = program.buffer(id);
  const size_t first = std::ranges::min(readers, {}, &BlockSite::nest).nest;
  for (const BlockSite& writer : writers_of(program, id)) {
    if (writer.nest >= first) refuse("{} is computed in the loops of its reader", source.name);
  }

  // A global copy is for an instruction that does its own padding, so it gets no border.
  Halo halo(id, source.shape);
  for (BlockSite& reader : readers) {
    Block block = *reader;
    if (scope != Scope::kGlobal) {
      block.value = halo.absorb(replace_loads(block.value, [&](const Expr& load) {
        const Access& access = *load.as<Access>();
        return access.buffer == id ? program.load({id, saturated(access.indices, source.shape)})
                                   : load;
      }));
    }
    reader.node = std::make_shared<const Block>(std::move(block));
  }
  Cache cache = add_cache(program, cache_name(source.name, scope), source.type, scope,
                          axes_of(halo.shape(), loads_of(*readers[0])[operand]));
  for (const BlockSite& reader : readers) {
    replace_loads_of(program, reader, id, [&](const Access& access) {
      return program.load({cache.access.buffer, halo.in_cache(access.indices)});
    });
  }
  cache.twin.target = {cache.access.buffer, cache.to_twin(cache.access.indices)};
  cache.twin.value = halo.value_at(program, cache.twin.target.indices);
  return insert_nest(program, first, std::move(cache.twin));
}

/// cache_write:
///   for i < 100: Y[i] = exp(X[i])    =>    for i < 100: Y_register[i] = exp(X[i])
///                                          for i < 100: Y[i] = Y_register[i]
NodeId cache_result(Program& program, const BlockSite& site, Scope scope,
                    const std::vector<BlockSite>& readers) {
  require_free_standing(program, site);
  if (!readers.empty()) require_plain_target(*site);
  const Buffer result = program.buffer(site->target.buffer);
  const Cache cache =
      add_cache(program, cache_name(result.name, scope), result.type, scope, result_axes(*site));
  Block producer = *site;
  Block copy = divert_result(program, producer, cache);
  update(program, std::move(producer));
  for (const BlockSite& reader : readers) {
    replace_loads_of(program, reader, site->target.buffer, [&](const Access& access) {
      return program.load({cache.access.buffer, access.indices});
    });
  }
  return insert_nest(program, site.nest + 1, std::move(copy));
}

}  // namespace

constinit const Primitive kReindex =
    declare<reindex_factor>("reindex", {"readers", "factor", "scope"});
constinit const Primitive kCacheRead =
    declare<cache_operand>("cache_read", {"readers", "operand", "scope"});
constinit const Primitive kCacheWrite =
    declare<cache_result>("cache_write", {"block", "scope", "readers"});

BlockRef Schedule::reindex(BlockRef block, int64_t factor, Scope scope) {
  return reindex(std::vector{block}, factor, scope);
}

BlockRef Schedule::reindex(const std::vector<BlockRef>& readers, int64_t factor, Scope scope) {
  return record(*state_, kReindex, readers, factor, scope);
}

BlockRef Schedule::cache_read(BlockRef block, int64_t operand, Scope scope) {
  return cache_read(std::vector{block}, operand, scope);
}

BlockRef Schedule::cache_read(const std::vector<BlockRef>& readers, int64_t operand, Scope scope) {
  return record(*state_, kCacheRead, readers, operand, scope);
}

BlockRef Schedule::cache_write(BlockRef block, Scope scope, const std::vector<BlockRef>& readers) {
  return record(*state_, kCacheWrite, block, scope, readers);
}

}  // namespace tilewright
