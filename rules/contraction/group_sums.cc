#include "rules/contraction/group_sums.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/row_groups.h"
#include "rules/contraction/tiling_steps.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// With longer rows, shared memory holds too few stages of a large tile.
constexpr int64_t kLongestGroupStageBytes = 256;
constexpr int64_t kMostGroupParts = 128;

/// The axis of `buffer` that the block reduces, if it reads each element once, and reduces only
/// that, by its last iterator.
std::optional<size_t> reduced_axis(const Program& program, const Block& block, BufferId buffer) {
  const auto read = spanning_read(program, block, buffer);
  if (!read || read->size() != block.iterators.size() || !has_plain_target(block) ||
      std::ranges::count_if(block.iterators, &Iterator::reduces) != 1 ||
      !block.iterators.back().reduces) {
    return std::nullopt;
  }
  return std::ranges::find(*read, block.iterators.size() - 1) - read->begin();
}

/// Whether both factors follow the iterator; or one does, in a few steps and beside its rows.
bool counts_groups(const Block& product, size_t position) {
  const std::array<Expr, 2> factors = *factors_of(product);
  const Iterator& groups = product.iterators[position];
  const auto moves = [&](const Expr& factor) {
    return mentions(factor, groups.var) && divisor_in(factor, groups) == 1;
  };
  // Rows that pick a factor by an index from data are to be sorted, which parts them.
  const auto is_sorted = [&](size_t factor) {
    const std::optional<RowKey> key = row_key(product, factor);
    return key && key->rows.has(groups.var);
  };
  if (groups.extent == 0 || is_sorted(0) || is_sorted(1)) return false;
  if (std::ranges::all_of(factors, moves)) return true;
  const std::vector<IteratorClass> classes = classify(product, factors);
  if (classes[position] == IteratorClass::kOther ||
      groups.extent.as_constant().value_or(kMostPooledPlaces + 1) > kMostPooledPlaces) {
    return false;
  }
  // A window's place shares an index with the rows, and a chain's column does not.
  bool is_place = false;
  for_each_load(product.value, [&](const Access& load, const Guard&) {
    for (const Index& index : load.indices) {
      for (size_t i = 0; i < classes.size() && index.mentions(groups.var); ++i) {
        const Iterator& rows = product.iterators[i];
        is_place |= i != position && classes[i] == classes[position] && index.mentions(rows.var);
      }
    }
  });
  return is_place;
}

/// Whether the path of some product that `reader` depends on ends in `sum`.
bool ends_a_path(const Program& program, const Block& reader, const Block& sum) {
  return std::ranges::any_of(producers_of(program, reader), [&](const BlockSite& source) {
    if (!source->combine) {
      return readers_of(program, source->target.buffer).size() == 1 &&
             ends_a_path(program, *source, sum);
    }
    const std::vector<BlockSite> path = path_to_group_sum(program, *source);
    return !path.empty() && path.back()->id == sum.id;
  });
}

}  // namespace

std::vector<BlockSite> path_to_group_sum(const Program& program, const Block& product) {
  const auto factors = factors_of(product);
  if (!factors || !has_plain_target(product)) return {};
  std::vector<BlockSite> path;
  // The product's iterator at each axis of the last result.
  std::vector<Index> axes = product.target.indices;
  BufferId result = product.target.buffer;
  while (const auto next = sole_consumer(program, path.empty() ? product : *path.back())) {
    if ((*next)->combine || !has_plain_target(**next)) return {};
    const std::vector<size_t> read = *elementwise_read(program, **next, result);
    Substitution renamed;
    for (size_t axis = 0; axis < read.size(); ++axis) {
      renamed.set((*next)->iterators[read[axis]].var, axes[axis]);
    }
    axes = renamed((*next)->target.indices);
    result = path.emplace_back(*next)->target.buffer;
  }
  const std::vector<BlockSite> readers = readers_of(program, result);
  if (readers.size() != 1 || program.buffer(result).role != BufferRole::kTemporary ||
      !is_unscheduled(program, readers[0])) {
    return {};
  }
  const std::optional<size_t> axis = reduced_axis(program, *readers[0], result);
  if (!axis) return {};
  if (!counts_groups(product, *iterator_at(product, axes[*axis]))) return {};
  path.push_back(readers[0]);
  return path;
}

std::optional<BlockSite> group_sum_of(const Program& program, const Block& product) {
  const std::vector<BlockSite> path = path_to_group_sum(program, product);
  return path.size() == 1 ? std::optional(path[0]) : std::nullopt;
}

bool is_group_sum(const Program& program, const Block& block) {
  return block.combine && product_rank(block) < 2 && ends_a_path(program, block, block);
}

size_t group_iterator(const Program& program, const Block& product, const Block& sum) {
  const size_t axis = reduced_axis(program, sum, product.target.buffer).value();
  return *iterator_at(product, product.target.indices[axis]);
}

size_t group_iterator(const MatmulForm& form) {
  return group_iterator(program_of(form.schedule), *form.site(),
                        *site_of(form.schedule, form.group_sum->block));
}

std::optional<int64_t> stage_of_group(const MatmulForm& form, int64_t instruction_k) {
  const ProblemShape problem = problem_shape(form);
  const int64_t k = round_up(problem.k, instruction_k);
  const int64_t element = std::max(byte_size(form.types[kM]), byte_size(form.types[kN]));
  const auto is_fixed_term = [](const Iterator& iterator) {
    return !iterator.reduces || iterator.extent.as_constant();
  };
  const bool fits = problem.window == 1 && k * element <= kLongestGroupStageBytes &&
                    std::ranges::all_of(form.site()->iterators, is_fixed_term);
  return fits ? std::optional(k) : std::nullopt;
}

std::vector<int64_t> group_part_counts(const MatmulForm& form) {
  const int64_t groups =
      form.site()->iterators[group_iterator(form)].extent.as_constant().value_or(1);
  std::vector<int64_t> counts{1};
  for (int64_t count = 2; count <= std::min(groups / 2, kMostGroupParts); ++count) {
    if (groups % count == 0) counts.push_back(count);
  }
  return counts;
}

BlockRef split_groups(MatmulForm& form, int64_t parts) {
  Schedule& schedule = form.schedule;
  const size_t position = group_iterator(form);
  const int64_t inner = *form.site()->iterators[position].extent.as_constant() / parts;
  schedule.split_iterator(form.products[0], static_cast<int64_t>(position), inner);
  for (size_t* later : {&form.axes[kM], &form.axes[kN], &form.k}) {
    if (*later > position) ++*later;
  }
  const BlockRef sum = form.group_sum->block;
  schedule.split_iterator(sum, std::ssize(site_of(schedule, sum)->iterators) - 1, inner);
  return schedule.rfactor(own_loops(schedule, sum).end()[-2]);
}

}  // namespace tilewright
