#include "rules/common/fusion.h"

#include <algorithm>
#include <array>
#include <optional>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "rules/common/loops.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

FusedBlock with_rows(const BlockSite& site, std::vector<size_t> rows) {
  FusedBlock fused{site, std::move(rows)};
  for (size_t i = 0; i < site->iterators.size(); ++i) {
    const bool is_row = std::ranges::count(fused.rows, i) != 0;
    if (!is_row && site->iterators[i].extent != 1) fused.columns.push_back(i);
  }
  return fused;
}

std::vector<Access> loads_and_target(const Block& block) {
  std::vector<Access> accesses = loads_of(block);
  accesses.insert(accesses.begin(), block.target);
  return accesses;
}

/// The iterators of `block` that stand in `access` where the rows of `known` stand in `model`.
std::optional<std::vector<size_t>> rows_like(const FusedBlock& known, const Access& model,
                                             const Block& block, const Access& access) {
  if (model.buffer != access.buffer) return std::nullopt;
  std::vector<size_t> rows;
  for (size_t i = 0; i < known.rows.size(); ++i) {
    const auto axis = std::ranges::find(model.indices, Index(known.row(i).var));
    if (axis == model.indices.end()) return std::nullopt;
    const auto position = iterator_at(block, access.indices[axis - model.indices.begin()]);
    if (!position || std::ranges::count(rows, *position) != 0) return std::nullopt;
    const Iterator& iterator = block.iterators[*position];
    if (iterator.reduces || iterator.extent != known.row(i).extent) return std::nullopt;
    rows.push_back(*position);
  }
  return rows;
}

/// `site` with the rows of the fusion, if a shared buffer or a twin shows which those are.
std::optional<FusedBlock> lined_up(const Program& program, const Fusion& fusion,
                                   const BlockSite& site) {
  const std::vector<Access> accesses = loads_and_target(*site);
  for (const FusedBlock& known : fusion) {
    for (const Access& model : loads_and_target(*known.site)) {
      for (const Access& access : accesses) {
        if (auto rows = rows_like(known, model, *site, access)) return with_rows(site, *rows);
      }
    }
    if (are_twins(program, *known.site, *site)) return with_rows(site, known.rows);
  }
  return std::nullopt;
}

/// Where one of two blocks has groups of the other's columns: the writer's column, or group, that
/// the reader is at.
std::optional<Index> grouped_column(const FusedBlock& reader, const FusedBlock& writer) {
  if (reader.columns.empty() || writer.columns.size() != (writer.site->combine ? 2 : 1) ||
      writer.column(0).reduces) {
    return std::nullopt;
  }
  const bool reduces_groups = reader.columns.size() == 2 && reader.column(1).reduces;
  if (reader.columns.size() != 1 && !reduces_groups) return std::nullopt;
  Index place = reader.column(0).var;
  if (reduces_groups) place = (place * reader.column(1).var.range().count()) + reader.column(1).var;
  const int64_t places = place.range().count();
  const int64_t written = writer.column(0).extent.as_constant().value_or(0);
  if (written == 0 || places % written != 0) return std::nullopt;
  const bool has_groups = reduces_groups || writer.site->combine || places != written;
  return has_groups ? std::optional(place / (places / written)) : std::nullopt;
}

/// Whether the reader loads the writer's result only at its own row and column.
bool reads_in_step(const FusedBlock& reader, const FusedBlock& writer) {
  const Block& producer = *writer.site;
  if (!reads(*reader.site, producer.target.buffer)) return true;
  if (tables_of(*reader.site).contains(producer.target.buffer)) return false;
  Substitution to_reader;
  for (size_t i = 0; i < writer.rows.size(); ++i) {
    to_reader.set(writer.row(i).var, reader.row(i).var);
  }
  const std::optional<Index> grouped = grouped_column(reader, writer);
  if (grouped) to_reader.set(writer.column(0).var, *grouped);
  for (size_t i = 0; i < writer.columns.size() && !producer.combine && !grouped; ++i) {
    if (i >= reader.columns.size()) return false;
    to_reader.set(writer.column(i).var, reader.column(i).var);
  }
  const std::vector<Index> written = to_reader(producer.target.indices);
  const auto is_same = [](const Index& a, const Index& b) {
    return (a - b).range() == Interval{0, 0};
  };
  const auto is_plain = [&](const Index& index) {
    return iterator_at(producer, index).has_value();
  };
  return std::ranges::all_of(producer.target.indices, is_plain) &&
         std::ranges::all_of(loads_of(*reader.site), [&](const Access& load) {
           return load.buffer != producer.target.buffer ||
                  std::ranges::equal(load.indices, written, is_same);
         });
}

bool holds(const Fusion& fusion, const BlockSite& site) {
  return std::ranges::any_of(fusion,
                             [&](const FusedBlock& own) { return own.site->id == site->id; });
}

/// The kernel will stand where the last block does, so no other may need a result before then.
bool can_be_one_kernel(const Fusion& fusion, const std::vector<BlockSite>& blocks) {
  return std::ranges::all_of(fusion, [&](const FusedBlock& writer) {
    const auto comes_too_soon = [&](const BlockSite& other) {
      return other.nest < fusion.back().site.nest && !holds(fusion, other) &&
             reads(*other, writer.site->target.buffer);
    };
    const auto is_in_step = [&](const FusedBlock& reader) { return reads_in_step(reader, writer); };
    return std::ranges::none_of(blocks, comes_too_soon) && std::ranges::all_of(fusion, is_in_step);
  });
}

void insert_in_order(Fusion& fusion, const FusedBlock& block) {
  const auto nest = [](const FusedBlock& own) { return own.site.nest; };
  fusion.insert(std::ranges::lower_bound(fusion, block.site.nest, {}, nest), block);
}

/// The blocks that finish one twin's results stand before the next twin, so they must join at once.
void add_early_readers(const Program& program, Fusion& fusion,
                       const std::vector<BlockSite>& blocks) {
  for (const BlockSite& site : blocks) {
    const auto feeds_it = [&](const FusedBlock& own) {
      return reads(*site, own.site->target.buffer);
    };
    if (site.nest > fusion.back().site.nest || holds(fusion, site) ||
        !is_unscheduled(program, site) || std::ranges::none_of(fusion, feeds_it)) {
      continue;
    }
    if (const auto next = lined_up(program, fusion, site)) insert_in_order(fusion, *next);
  }
}

/// A kernel's buffers are declared in a loop, so one that has a single row needs a loop for it.
KernelBlock with_a_row(Schedule& schedule, KernelBlock store) {
  if (!store.rows.empty()) return store;
  const int64_t iterators = std::ssize(site_of(schedule, store.block)->iterators);
  std::vector<std::vector<int64_t>> groups(1);
  for (int64_t i = 0; i < iterators; ++i) groups.push_back({i});
  schedule.transform_block_layout(store.block, groups);
  return {store.block, {0}};
}

}  // namespace

bool is_costly(const Expr& value) {
  if (const auto* where = value.as<Where>()) return is_costly(where->inside);
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return false;
  return apply->op == Op::kDiv || (is_approximated(apply->op) && apply->op != Op::kRsqrt) ||
         std::ranges::any_of(apply->operands, is_costly);
}

FusedBlock FusedBlock::by_results(const BlockSite& site) {
  std::vector<size_t> rows;
  for (size_t i = 0; i < site->iterators.size(); ++i) {
    if (!site->iterators[i].reduces && site->iterators[i].extent != 1) rows.push_back(i);
  }
  return with_rows(site, std::move(rows));
}

bool reads(const Fusion& fusion, BufferId buffer) {
  return std::ranges::any_of(fusion,
                             [&](const FusedBlock& own) { return reads(*own.site, buffer); });
}

bool has_reduction(const Fusion& fusion) {
  return std::ranges::any_of(fusion,
                             [](const FusedBlock& own) { return own.site->combine.has_value(); });
}

bool has_short_runs(const Fusion& fusion, int64_t accumulators) {
  return std::ranges::all_of(
      fusion, [&](const FusedBlock& own) { return has_short_runs(*own.site, accumulators); });
}

Fusion fusion_around(const Program& program, const FusedBlock& anchor,
                     const std::function<bool(const Fusion&)>& admits) {
  const std::vector<BlockSite> blocks = blocks_of(program);
  Fusion fusion{anchor};
  for (size_t before = 0; before != fusion.size();) {
    before = fusion.size();
    for (const BlockSite& site : blocks) {
      if (holds(fusion, site) || !is_unscheduled(program, site)) continue;
      const std::optional<FusedBlock> next = lined_up(program, fusion, site);
      if (!next) continue;
      Fusion larger = fusion;
      insert_in_order(larger, *next);
      const auto is_twin = [&](const FusedBlock& own) {
        return are_twins(program, *own.site, *site);
      };
      if (std::ranges::any_of(fusion, is_twin)) add_early_readers(program, larger, blocks);
      if (admits(larger) && can_be_one_kernel(larger, blocks)) fusion = std::move(larger);
    }
  }
  return fusion;
}

KernelBlocks keep_in_registers(Schedule& schedule, const Fusion& fusion) {
  const auto is_needed_elsewhere = [&](const FusedBlock& own) {
    const Program& program = program_of(schedule);
    const BufferId result = own.site->target.buffer;
    return program.buffer(result).role == BufferRole::kOutput ||
           !std::ranges::all_of(readers_of(program, result),
                                [&](const BlockSite& reader) { return holds(fusion, reader); });
  };
  KernelBlocks kernel;
  for (const FusedBlock& own : fusion) {
    const BlockRef block = handle_of(schedule, own.site->id);
    std::vector<BlockRef> readers;
    for (const FusedBlock& other : fusion) {
      if (!reads(*other.site, own.site->target.buffer)) continue;
      readers.push_back(handle_of(schedule, other.site->id));
    }
    if (readers.empty() && !own.site->combine) {
      kernel.stores.push_back({block, own.rows});
      continue;
    }
    kernel.inner.push_back({block, own.rows});
    if (!is_needed_elsewhere(own)) {
      schedule.set_scope(block, kResult, Scope::kRegister);
      continue;
    }
    const BlockRef store = schedule.cache_write(block, Scope::kRegister, readers);
    const FusedBlock cached = with_rows(site_of(schedule, block), own.rows);
    const BlockSite copy = site_of(schedule, store);
    kernel.stores.push_back(
        {store, rows_like(cached, cached.site->target, *copy, loads_of(*copy).at(0)).value()});
  }
  for (KernelBlock& store : kernel.stores) store = with_a_row(schedule, store);
  return kernel;
}

std::vector<LoopRef> merge_into_grid(Schedule& schedule,
                                     const std::vector<std::vector<LoopRef>>& nests, size_t kept) {
  std::vector<LoopRef> merged = merge_nests(schedule, nests);
  for (size_t level = 0; level + kept < merged.size(); ++level) {
    schedule.bind(merged[level], Unit::kGrid);
  }
  return merged;
}

}  // namespace tilewright
