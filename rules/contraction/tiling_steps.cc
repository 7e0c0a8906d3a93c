#include "rules/contraction/tiling_steps.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "analysis/row_groups.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/prepared_layout.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The results that keep one SM or core busy.
constexpr int64_t kResultsPerProcessor = int64_t{128} * 128;
/// A shorter part of K spends more time on storing its sums than on computing them.
constexpr int64_t kLeastPartK = 256;
/// Each part of K starts on a whole vector, of any type.
constexpr int64_t kPartKMultiple = 16;

}  // namespace

void swap_operands(MatmulForm& form) {
  std::ranges::reverse(form.axes);
  std::ranges::reverse(form.factors);
  std::ranges::reverse(form.types);
  if (form.group_sum) std::ranges::reverse(form.group_sum->axes);
}

void offer_split_k(MatmulForm& form) {
  const BlockSite block = form.site();
  const int64_t results = results_of(*site_of(form.schedule, form.sums().block));
  const int64_t room = form.target().processors / ceil_div(results, kResultsPerProcessor);
  if (form.group_sum) {
    const int64_t terms = problem_shape(form).groups * terms_of(*block);
    const int64_t parts = choose_parts(
        form.schedule, "split",
        {.counts = group_part_counts(form), .most = std::min(room, terms / kLeastPartK)});
    if (parts > 1) split_groups(form, parts);
    return;
  }
  const int64_t k = block->iterators[form.k].extent.as_constant().value_or(0);
  Schedule& schedule = form.schedule;
  const int64_t multiple =
      reads_packed_words(program_of(schedule), block->value) ? kPreparedTerms : kPartKMultiple;
  if (k % multiple != 0) return;
  const int64_t parts = choose_parts(
      schedule, "split", {.most = std::min(room, k / kLeastPartK), .divides = k / multiple});
  if (parts == 1) return;
  schedule.rfactor(
      schedule.split(own_loops(schedule, form.products[0])[form.k], {parts, kRest})[0]);
  ++form.k;
}

ProblemShape problem_shape(const MatmulForm& form) {
  const BlockSite block = form.site();
  const auto length = [&](size_t i) { return block->iterators[i].extent.range().max; };
  const MN<int64_t> mn{length(form.axes[kM]), length(form.axes[kN])};
  const int64_t groups = form.group_sum ? length(group_iterator(form)) : 1;
  return {mn, length(form.k), results_of(*block) / mn[kM] / mn[kN] / groups,
          terms_of(*block) / length(form.k), groups};
}

bool has_idle_steps(const MatmulForm& form) {
  const BlockSite block = form.site();
  const std::array<Expr, 2> factors = *factors_of(*block);
  const auto* first = factors[0].as<Where>();
  const auto* second = factors[1].as<Where>();
  if (first == nullptr || second == nullptr) return false;
  return std::ranges::any_of(first->guard.conditions(), [&](const Index& condition) {
    const auto has = [&](const Iterator& iterator) { return condition.mentions(iterator.var); };
    const auto has_axis = [&](size_t position) { return has(block->iterators[position]); };
    return second->guard.implies(Guard().require(condition)) &&
           std::ranges::any_of(block->iterators, has) &&
           std::ranges::none_of(std::array{form.axes[kM], form.axes[kN], form.k}, has_axis);
  });
}

bool has_grouped_rows(const MatmulForm& form) {
  return !where_used(program_of(form.schedule), *form.site()).empty();
}

void trim_empty_tiles(Schedule& schedule, BlockRef product) {
  const BlockSite site = site_of(schedule, product);
  if (where_used(program_of(schedule), *site).empty()) return;
  for (const LoopRef loop : schedule.get_loops(product)) {
    const LoopSite each = loop_site(schedule, loop);
    if (!picks_tiles(*each) && !std::holds_alternative<Serial>(each->mode)) return;
    if (each->extent != 1 && !where_used(program_of(schedule), each).empty()) schedule.trim(loop);
  }
}

size_t position_in_copy(const Block& block, const Expr& factor, size_t iterator) {
  return std::count_if(block.iterators.begin(),
                       block.iterators.begin() + static_cast<ptrdiff_t>(iterator),
                       [&](const Iterator& before) { return mentions(factor, before.var); });
}

Expr operand_value(const MatmulForm& form, const std::vector<BlockRef>& readers, size_t axis) {
  return factors_of(*site_of(form.schedule, readers[0]))->at(form.factors[axis]);
}

OperandCopy copy_operand(const MatmulForm& form, const std::vector<BlockRef>& readers, size_t axis,
                         Scope scope) {
  const BlockSite product = site_of(form.schedule, readers[0]);
  const Expr value = operand_value(form, readers, axis);
  return {form.schedule.reindex(readers, form.factors[axis], scope),
          {position_in_copy(*product, value, form.axes[axis]),
           position_in_copy(*product, value, form.k)}};
}

BlockRef accumulate_in_registers(Schedule& schedule, BlockRef product) {
  const auto consumer = sole_consumer(program_of(schedule), *site_of(schedule, product));
  if (!consumer) return schedule.cache_write(product, Scope::kRegister);
  schedule.set_scope(product, kResult, Scope::kRegister);
  return handle_of(schedule, (*consumer)->id);
}

MN<size_t> result_axes(const Schedule& schedule, const TiledBlock& block) {
  const BlockSite site = site_of(schedule, block.block);
  const auto axis_of = [&](size_t position) -> size_t {
    const std::vector<Index>& indices = site->target.indices;
    return std::ranges::find(indices, Index(site->iterators[position].var)) - indices.begin();
  };
  return {axis_of(block.axes[kM]), axis_of(block.axes[kN])};
}

TiledBlock tiled_reader(const Schedule& schedule, BlockRef reader, BufferId buffer,
                        MN<size_t> axes) {
  const BlockSite site = site_of(schedule, reader);
  const std::vector<Access> loads = loads_of(*site);
  const std::vector<Index>& indices = std::ranges::find(loads, buffer, &Access::buffer)->indices;
  return {reader,
          {*iterator_at(*site, indices.at(axes[kM])), *iterator_at(*site, indices.at(axes[kN]))}};
}

TiledBlock tiled_reader(const Schedule& schedule, BlockRef reader, const TiledBlock& producer) {
  return tiled_reader(schedule, reader, site_of(schedule, producer.block)->target.buffer,
                      result_axes(schedule, producer));
}

TiledBlock write_through(Schedule& schedule, const TiledBlock& block, Scope scope) {
  return tiled_reader(schedule, schedule.cache_write(block.block, scope), block);
}

size_t stored_along(const Schedule& schedule, const TiledBlock& block) {
  const BlockSite site = site_of(schedule, block.block);
  const auto var = [&](size_t axis) { return site->iterators[block.axes[axis]].var; };
  return is_contiguous_along(program_of(schedule), site->target, var(kM), var(kN)) ? kM : kN;
}

void pad_to_tiles(const MatmulForm& form, MN<int64_t> multiples, int64_t k_multiple) {
  std::vector<int64_t> all(form.site()->iterators.size(), 1);
  for (const size_t axis : {kM, kN}) all[form.axes[axis]] = multiples[axis];
  all[form.k] = k_multiple;
  form.schedule.pad(form.products[0], all);
}

MatmulLoops matmul_loops(const MatmulForm& form, BlockRef product) {
  const std::vector<LoopRef> loops = own_loops(form.schedule, product);
  const BlockSite block = site_of(form.schedule, product);
  MatmulLoops sorted{.mn = {loops[form.axes[kM]], loops[form.axes[kN]]}, .k = loops[form.k]};
  for (size_t i = 0; i < loops.size(); ++i) {
    if (i == form.axes[kM] || i == form.axes[kN] || i == form.k) continue;
    std::vector<LoopRef>& spatial =
        form.group_sum && i == group_iterator(form) ? sorted.groups : sorted.batch;
    (block->iterators[i].reduces ? sorted.window : spatial).push_back(loops[i]);
  }
  return sorted;
}

LoopRef fuse_mainloop(Schedule& schedule, const std::vector<LoopRef>& stages) {
  const auto is_dynamic = [&](LoopRef loop) { return !is_fixed(schedule, loop); };
  const bool fuses =
      stages.size() > 1 && std::none_of(stages.begin() + 1, stages.end(), is_dynamic);
  return fuses ? schedule.fuse(stages) : stages.back();
}

MN<LoopRef> attach_reader(Schedule& schedule, const TiledBlock& reader, LoopRef loop,
                          size_t along) {
  schedule.reverse_compute_at(reader.block, loop);
  const std::vector<LoopRef> loops =
      move_inward(schedule, reader.block, {reader.axes[1 - along], reader.axes[along]});
  return {loops[reader.axes[kM]], loops[reader.axes[kN]]};
}

}  // namespace tilewright
