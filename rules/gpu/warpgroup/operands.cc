// A and B on their way from global to shared memory, where wgmma reads them.

#include <algorithm>

#include "analysis/cases.h"
#include "analysis/constants.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/contraction/siblings.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

/// The side of a tile for asking whether TMA is likely to load any, before its shape is chosen.
constexpr int64_t kTypicalExtent = 64;

CopyTile stage_tile(const State& s, size_t axis, const OperandCopy& copy) {
  return copy_tile(copy.axes, {s.tile.extent(axis), s.tile.k}, copy.is_k_major ? 1 : 0);
}

std::optional<TmaMode> stage_mode(const State& s, size_t axis, const OperandCopy& copy) {
  return tma_mode(program_of(s.schedule), *site_of(s.schedule, copy.block),
                  stage_tile(s, axis, copy));
}

}  // namespace

OperandCopy add_operand(State& s, const std::vector<BlockRef>& readers, size_t axis) {
  const Program& program = program_of(s.schedule);
  const BlockSite product = site_of(s.schedule, readers[0]);
  const Expr value = operand_value(s, readers, axis);
  // Shared memory follows the first load's order if it can: wgmma transposes only 16-bit types.
  std::optional<Access> first;
  for_each_load(value, [&](const Access& load, const Guard&) { first = first.value_or(load); });
  const bool is_k_major =
      !first || byte_size(s.types[axis]) != 2 ||
      !is_contiguous_along(program, *first, product->iterators[s.axes[axis]].var,
                           product->iterators[s.k].var);

  const CopyTile typical =
      copy_tile({s.axes[axis], s.k}, {kTypicalExtent, kTypicalExtent}, is_k_major ? 1 : 0);
  // A copy of a constant that is stored narrowly would undo that.
  const bool is_decoded = value.as<Apply>() != nullptr &&
                          (reads_prepared(program, value) || is_constant(program, value));
  if (!is_decoded && !tma_mode(program, product->iterators, value, typical)) {
    offer_repacked_factor(s.schedule, readers, s.factors[axis], typical.across, typical.along);
  }
  OperandCopy copy = copy_operand(s, readers, axis, Scope::kShared);
  copy.is_k_major = is_k_major;
  return copy;
}

void add_operands(State& s) {
  const bool decodes = put_packed_operand_first(s);
  for (const size_t axis : {kM, kN}) {
    for (const std::vector<BlockRef>& readers :
         by_factor(s.schedule, s.products, s.factors[axis])) {
      if (decodes && axis == kM) {
        s.decoded.push_back(add_decoding(s, readers));
      } else {
        s.operands[axis].push_back(add_operand(s, readers, axis));
      }
    }
  }
  // wgmma's M is always 64 and its N goes down to 8, so a short axis wastes less as N.
  if (!decodes && s.schedule.sample_branch("rows", {"first", "second"}) == 1) {
    swap_operands(s);
    std::ranges::reverse(s.operands);
  }
  s.problem = problem_shape(s);
}

void add_fetches_of_decoded(State& s) {
  for (DecodedOperand& operand : s.decoded) {
    add_fetches(s.schedule, operand);
    for (const BlockRef fetch : operand.fetches) s.operands[kM].push_back({fetch});
  }
}

bool is_loaded_by_tma(const State& s, size_t axis) {
  if (axis == kM && !s.decoded.empty()) return false;
  return std::ranges::all_of(s.operands[axis], [&](const OperandCopy& copy) {
    return stage_mode(s, axis, copy).has_value();
  });
}

bool can_multicast(const State& s, size_t axis, int64_t ctas) {
  return std::ranges::all_of(s.operands[axis], [&](const OperandCopy& copy) {
    return divides_into_boxes(*site_of(s.schedule, copy.block), stage_tile(s, axis, copy), ctas);
  });
}

bool has_seams_across(const State& s, size_t axis) {
  return std::ranges::any_of(s.operands[axis], [&](const OperandCopy& copy) {
    const BlockSite fill = site_of(s.schedule, copy.block);
    const auto is_axis = [&](const Var& var) { return var == fill->iterators[copy.axes[0]].var; };
    return std::ranges::any_of(cases_of(fill->value),
                               [&](const Case& each) { return each.guard.mentions(is_axis); });
  });
}

void attach_operand(const State& s, size_t axis, const OperandCopy& copy, LoopRef loop) {
  const std::optional<TmaMode> mode = stage_mode(s, axis, copy);
  s.schedule.compute_at(copy.block, loop);
  schedule_copy(s.schedule, copy.block, stage_tile(s, axis, copy), mode, s.rank_loops[1 - axis]);
}

void attach_operands(State& s) {
  for (const DecodedOperand& operand : s.decoded) {
    attach_decoding(s.schedule, operand, s.mainloop, s.mainloop);
    for (const BlockRef fetch : operand.fetches) {
      s.schedule.compute_at(fetch, s.mainloop);
      load_unswizzled(s.schedule, fetch);
    }
  }
  for (const size_t axis : {kM, kN}) {
    if (axis == kM && !s.decoded.empty()) continue;
    for (const OperandCopy& copy : s.operands[axis]) attach_operand(s, axis, copy, s.mainloop);
  }
}

}  // namespace tilewright::warpgroup
