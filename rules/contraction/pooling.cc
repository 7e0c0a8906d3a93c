#include "rules/contraction/pooling.h"

#include <algorithm>
#include <utility>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "rules/common/reductions.h"
#include "rules/contraction/group_sums.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// For each reducing iterator, the axis whose windows it walks; if the block thus reads each
/// element of the buffer once.
std::optional<std::vector<size_t>> pooled_axes(const Program& program, const Block& pooling,
                                               const Access& load) {
  const std::vector<Index>& shape = program.buffer(load.buffer).shape;
  std::vector<size_t> axes;
  for (const Iterator& term : pooling.iterators) {
    if (!term.reduces) continue;
    const int64_t length = term.extent.as_constant().value_or(0);
    const auto axis = std::ranges::find_if(
        load.indices, [&](const Index& index) { return index.mentions(term.var); });
    if (length < 2 || axis == load.indices.end()) return std::nullopt;
    const std::optional<size_t> window = iterator_at(pooling, *axis / length);
    axes.push_back(axis - load.indices.begin());
    if (!window || *axis % length != term.var || pooling.iterators[*window].reduces ||
        pooling.iterators[*window].extent * length != shape[axes.back()]) {
      return std::nullopt;
    }
  }
  return axes;
}

/// From the writer of `buffer` back to a product of matrices, each block being the next one's sole
/// reader. Empty if there is no such path.
std::vector<Pooled> path_from(const Program& program, BufferId buffer, std::vector<size_t> axes) {
  const std::vector<BlockSite> writers = writers_of(program, buffer);
  if (writers.size() != 1 || readers_of(program, buffer).size() != 1 ||
      program.buffer(buffer).role != BufferRole::kTemporary || !has_plain_target(*writers[0]) ||
      !is_unscheduled(program, writers[0])) {
    return {};
  }
  const BlockSite& writer = writers[0];
  for (size_t& axis : axes) axis = *iterator_at(*writer, writer->target.indices[axis]);
  const Pooled own{writer, axes};
  if (writer->combine) return product_rank(*writer) == 2 ? std::vector{own} : std::vector<Pooled>{};

  for (const BlockSite& source : sole_sources(program, *writer)) {
    const auto read = elementwise_read(program, *writer, source->target.buffer);
    if (!read || read->size() != writer->iterators.size()) continue;
    std::vector<size_t> before = own.iterators;
    for (size_t& axis : before) axis = std::ranges::find(*read, axis) - read->begin();
    std::vector<Pooled> path = path_from(program, source->target.buffer, before);
    if (path.empty()) continue;
    path.push_back(own);
    return path;
  }
  return {};
}

/// The groups of `transform_block_layout` that fuse those iterators, and put them first or last.
std::vector<std::vector<int64_t>> fusing(size_t count, const std::vector<int64_t>& fused,
                                         bool comes_first) {
  std::vector<std::vector<int64_t>> groups;
  for (int64_t i = 0; std::cmp_less(i, count); ++i) {
    if (std::ranges::count(fused, i) == 0) groups.push_back({i});
  }
  groups.insert(comes_first ? groups.begin() : groups.end(), fused);
  return groups;
}

void split_off_places(Schedule& schedule, const Pooled& own, const std::vector<int64_t>& lengths) {
  const BlockRef block = handle_of(schedule, own.site->id);
  std::vector<int64_t> places(own.iterators.begin(), own.iterators.end());
  for (size_t i = 0; i < places.size(); ++i) {
    schedule.split_iterator(block, places[i], lengths[i]);
    const int64_t split = places[i];
    for (int64_t& place : places) place += place >= split ? 1 : 0;
  }
  const size_t count = site_of(schedule, block)->iterators.size();
  schedule.transform_block_layout(block, fusing(count, places, /*comes_first=*/true));
}

}  // namespace

std::vector<Pooled> pooled_blocks(const Program& program, const Block& pooling) {
  if (!pooling.combine || terms_of(pooling) > kMostPooledPlaces) return {};
  const std::vector<Access> loads = loads_of(pooling);
  for (const Access& load : loads) {
    const auto axes = pooled_axes(program, pooling, load);
    const auto is_elsewhere = [&](const Access& other) {
      return other.buffer == load.buffer && other != load;
    };
    if (!axes || std::ranges::any_of(loads, is_elsewhere)) continue;
    std::vector<Pooled> path = path_from(program, load.buffer, *axes);
    if (!path.empty()) return path;
  }
  return {};
}

void split_pooled_blocks(Schedule& schedule, BlockRef pooling, const std::vector<Pooled>& path) {
  const std::vector<Iterator> iterators = site_of(schedule, pooling)->iterators;
  std::vector<int64_t> terms;
  std::vector<int64_t> lengths;
  for (int64_t i = 0; i < std::ssize(iterators); ++i) {
    if (!iterators[i].reduces) continue;
    terms.push_back(i);
    lengths.push_back(iterators[i].extent.range().max);
  }
  for (const Pooled& own : path) split_off_places(schedule, own, lengths);
  schedule.transform_block_layout(pooling, fusing(iterators.size(), terms, /*comes_first=*/false));
}

}  // namespace tilewright
