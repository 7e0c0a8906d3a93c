#include "analysis/dataflow.h"
#include "analysis/lookups.h"

#include <algorithm>
#include <set>

namespace tilewright {

std::vector<BlockSite> readers_of(const Program& program, BufferId buffer) {
  std::vector<BlockSite> sites = users_of(program, buffer);
  std::erase_if(sites, [&](const BlockSite& site) { return !reads(*site, buffer); });
  return sites;
}

std::vector<BlockSite> writers_of(const Program& program, BufferId buffer) {
  std::vector<BlockSite> sites = users_of(program, buffer);
  std::erase_if(sites, [&](const BlockSite& site) { return site->target.buffer != buffer; });
  return sites;
}

std::vector<BlockSite> producers_of(const Program& program, const Block& consumer) {
  std::set<BufferId> operands = tables_of(consumer);
  for_each_load(consumer.value,
                [&](const Access& load, const Guard&) { operands.insert(load.buffer); });
  std::set<size_t> nests;
  for (const BufferId operand : operands) {
    for (const BlockSite& writer : writers_of(program, operand)) nests.insert(writer.nest);
  }
  std::vector<BlockSite> producers;
  for (const size_t nest : nests) {
    for (BlockSite& site : blocks_in_nest(program, nest)) {
      if (operands.contains(site->target.buffer)) producers.push_back(std::move(site));
    }
  }
  return producers;
}

std::vector<LoopPtr> common_loops(const std::vector<BlockSite>& blocks, BufferId buffer) {
  std::optional<std::vector<LoopPtr>> common;
  for (const BlockSite& site : blocks) {
    if (site->target.buffer != buffer && !reads(*site, buffer)) continue;
    if (!common) common = site.loops;
    common->erase(std::ranges::mismatch(*common, site.loops).in1, common->end());
  }
  return common.value_or(std::vector<LoopPtr>{});
}

std::optional<BufferId> global_read_back(const Program& program, size_t nest) {
  const std::vector<BlockSite> blocks = blocks_in_nest(program, nest);
  for (const BlockSite& writer : blocks) {
    const BufferId id = writer->target.buffer;
    const auto reads_it = [&](const BlockSite& reader) { return reads(*reader, id); };
    if (program.buffer(id).scope == Scope::kGlobal &&
        (writer->combine || std::ranges::any_of(blocks, reads_it))) {
      return id;
    }
  }
  return std::nullopt;
}

bool is_unattached(const Program& program, const BlockSite& block) {
  const Stmt* stmt = &program.body[block.nest];
  while (children_of(*stmt).size() == 1) stmt = children_of(*stmt).data();
  return id_of(*stmt) == block->id;
}

bool feeds_reduction(const Loop& loop, const Block& block) {
  return std::ranges::any_of(block.iterators, [&](const Iterator& iterator) {
    return iterator.reduces && iterator.binding.mentions(loop.var);
  });
}

bool feeds_result(const Loop& loop, const Block& block) {
  return std::ranges::any_of(block.iterators, [&](const Iterator& iterator) {
    return !iterator.reduces && iterator.binding.mentions(loop.var);
  });
}

bool has_plain_target(const Block& block) {
  std::vector<Index> spatial;
  for (const Iterator& iterator : block.iterators) {
    if (!iterator.reduces) spatial.emplace_back(iterator.var);
  }
  return std::ranges::is_permutation(block.target.indices, spatial);
}

Substitution iterators_at(const Block& writer, const Access& element) {
  Substitution values;
  for (size_t axis = 0; axis < element.indices.size(); ++axis) {
    values.set(writer.target.indices[axis].as_var().value(), element.indices[axis]);
  }
  return values;
}

std::optional<size_t> iterator_at(const Block& block, const Index& index) {
  const std::optional<Var> var = index.as_var();
  if (!var) return std::nullopt;
  const auto found = std::ranges::find(block.iterators, *var, &Iterator::var);
  if (found == block.iterators.end()) return std::nullopt;
  return found - block.iterators.begin();
}

std::optional<std::vector<size_t>> spanning_read(const Program& program, const Block& block,
                                                 BufferId buffer) {
  std::vector<Access> loads = loads_of(block);
  std::erase_if(loads, [&](const Access& load) { return load.buffer != buffer; });
  if (loads.empty() || std::ranges::count(loads, loads[0]) != std::ssize(loads)) {
    return std::nullopt;
  }
  if (tables_of(block).contains(buffer)) return std::nullopt;
  std::vector<size_t> positions;
  for (const Index& index : loads[0].indices) {
    const std::optional<size_t> position = iterator_at(block, index);
    if (!position || std::ranges::count(positions, *position) != 0) return std::nullopt;
    if (block.iterators[*position].extent != program.buffer(buffer).shape[positions.size()]) {
      return std::nullopt;
    }
    positions.push_back(*position);
  }
  return positions;
}

std::optional<std::vector<size_t>> elementwise_read(const Program& program, const Block& block,
                                                    BufferId buffer) {
  auto positions = spanning_read(program, block, buffer);
  const auto reduces = [&](size_t position) { return block.iterators[position].reduces; };
  if (positions && std::ranges::any_of(*positions, reduces)) return std::nullopt;
  return positions;
}

bool reads_each_once(const Program& program, const Block& block, BufferId buffer) {
  const auto iterators = elementwise_read(program, block, buffer);
  return iterators && iterators->size() == block.iterators.size();
}

std::vector<BlockSite> sole_sources(const Program& program, const Block& block) {
  std::vector<BlockSite> sources = producers_of(program, block);
  std::erase_if(sources, [&](const BlockSite& source) {
    const BufferId buffer = source->target.buffer;
    return !reads_each_once(program, block, buffer) || readers_of(program, buffer).size() != 1;
  });
  return sources;
}

}  // namespace tilewright
