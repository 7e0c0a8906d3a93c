#include "rules/common/column_groups.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

class RowGroupFinder {
 public:
  RowGroupFinder(const Program& program, int64_t length) : program_(program), groups_{length} {}

  /// Follows an axis of a buffer that has the whole column.
  void follow_column(BufferId buffer, size_t axis) {
    const std::vector<BlockSite> writers = writers_of(program_, buffer);
    if (writers.size() != 1 || !has_plain_target(*writers[0])) return;
    add(writers[0], *iterator_at(*writers[0], writers[0]->target.indices[axis]));
  }

  /// Follows the result of a block whose iterator `group` counts the groups.
  void follow_group(const Block& writer, const Var& group) {
    for_each_read(writer, group, [&](const BlockSite& reader, const Index& index) {
      for (size_t i = 0; i < reader->iterators.size(); ++i) {
        const Var& var = reader->iterators[i].var;
        if (index == var / groups_.length) add(reader, i);
        if (index == var && std::ranges::count(followed_, reader->id) == 0) {
          followed_.push_back(reader->id);
          follow_group(*reader, var);
        }
      }
    });
  }

  ColumnGroups groups() && {
    std::ranges::sort(groups_.blocks, {},
                      [](const ColumnGroups::Wide& own) { return own.site.nest; });
    return std::move(groups_);
  }

 private:
  /// Visits the index at which each elementwise reader takes the axis that `var` has in the result.
  template <typename Visit>
  void for_each_read(const Block& writer, const Var& var, Visit visit) const {
    const std::vector<Index>& indices = writer.target.indices;
    const auto axis = std::ranges::find(indices, Index(var));
    if (axis == indices.end()) return;
    for (const BlockSite& reader : readers_of(program_, writer.target.buffer)) {
      for (const Access& load : loads_of(*reader)) {
        if (reader->combine || load.buffer != writer.target.buffer) continue;
        visit(reader, load.indices[axis - indices.begin()]);
      }
    }
  }

  void add(const BlockSite& block, size_t column) {
    const Iterator& iterator = block->iterators[column];
    const auto is_it = [&](const ColumnGroups::Wide& own) { return own.site->id == block->id; };
    if (std::ranges::any_of(groups_.blocks, is_it) || !is_unscheduled(program_, block) ||
        !has_plain_target(*block) || iterator.extent % groups_.length != 0 ||
        (block->combine && product_rank(*block) < 2)) {
      return;
    }
    groups_.blocks.push_back({block, column});
    for_each_read(*block, iterator.var, [&](const BlockSite& reader, const Index& index) {
      if (const auto position = iterator_at(*reader, index)) add(reader, *position);
    });
    if (block->combine) return;
    for (const Access& load : loads_of(*block)) {
      const auto axis = std::ranges::find(load.indices, Index(iterator.var));
      if (axis != load.indices.end()) follow_column(load.buffer, axis - load.indices.begin());
    }
  }

  const Program& program_;
  ColumnGroups groups_;
  std::vector<NodeId> followed_;
};

}  // namespace

bool ColumnGroups::has_product() const {
  return std::ranges::any_of(blocks, [](const Wide& own) { return own.site->combine.has_value(); });
}

std::optional<ColumnGroups> column_groups_of(const Program& program, const Block& reduction) {
  if (std::ranges::count_if(reduction.iterators, &Iterator::reduces) != 1 ||
      product_rank(reduction) != 0) {
    return std::nullopt;
  }
  const Iterator& term = *std::ranges::find_if(reduction.iterators, &Iterator::reduces);
  const int64_t length = term.extent.as_constant().value_or(0);
  if (length < 2) return std::nullopt;
  RowGroupFinder finder(program, length);
  bool has_groups = false;
  for (const Iterator& group : reduction.iterators) {
    for (const Access& load : loads_of(reduction)) {
      const auto axis = std::ranges::find(load.indices, (group.var * length) + term.var);
      if (group.reduces || axis == load.indices.end()) continue;
      has_groups = true;
      finder.follow_column(load.buffer, axis - load.indices.begin());
      finder.follow_group(reduction, group.var);
    }
  }
  return has_groups ? std::optional(std::move(finder).groups()) : std::nullopt;
}

void split_column_groups(Schedule& schedule, const ColumnGroups& groups) {
  for (const auto& [site, column] : groups.blocks) {
    const BlockRef block = handle_of(schedule, site->id);
    const Program& program = program_of(schedule);
    const BufferId result = site->target.buffer;
    const std::vector<BlockSite> readers = readers_of(program, result);
    // An output keeps its shape, so its readers get a temporary, which can take the new one.
    if (program.buffer(result).role == BufferRole::kOutput && !readers.empty()) {
      const std::vector<Index>& indices = site->target.indices;
      const auto axis = std::ranges::find(indices, Index(site->iterators[column].var));
      const BlockRef store = schedule.cache_write(block, Scope::kGlobal,
                                                  map_to_vector(readers, [&](const BlockSite& own) {
                                                    return handle_of(schedule, own->id);
                                                  }));
      schedule.split_iterator(store, axis - indices.begin(), groups.length);
    }
    schedule.split_iterator(block, static_cast<int64_t>(column), groups.length);
  }
}

}  // namespace tilewright
