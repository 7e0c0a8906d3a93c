#include "rules/common/register_tile.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"

namespace tilewright {
namespace {

/// What a box gains by taking several steps along an iterator.
enum class Gain : std::uint8_t {
  kNothing,
  kSharedOperand,  ///< An operand of a reduction is the same for all of them.
  kOverlap,        ///< Their windows overlap.
  kContiguous,     ///< They are neighbours in memory.
};

Gain gain_along(const Program& program, const Block& block, const Iterator& iterator) {
  const auto is_reducing = [&](const Var& var) {
    const auto found = std::ranges::find(block.iterators, var, &Iterator::var);
    return found != block.iterators.end() && found->reduces && found->extent != 1;
  };
  Gain gain = Gain::kNothing;
  for (const Access& access : global_accesses(program, block)) {
    if (runs_along_memory(program, access, iterator)) return Gain::kContiguous;
    bool moves = false;
    bool has_terms = false;
    for (const Index& index : access.indices) {
      moves |= index.mentions(iterator.var);
      has_terms |= index.mentions(is_reducing);
      const int64_t window = separate(index, is_reducing).inner.range().count();
      const auto stays_within = [&](const Term& term) {
        return term.var() == iterator.var && std::abs(term.scale) < window;
      };
      if (std::ranges::any_of(index.terms(), stays_within)) gain = Gain::kOverlap;
    }
    if (has_terms && !moves) gain = std::max(gain, Gain::kSharedOperand);
  }
  return gain;
}

bool has_only_reducing_columns(const Fusion& fusion) {
  return std::ranges::all_of(fusion, [](const FusedBlock& block) {
    return std::ranges::all_of(block.columns,
                               [&](size_t i) { return block.site->iterators[i].reduces; });
  });
}

}  // namespace

RegisterTile::RegisterTile(Schedule& owner, BlockRef block)
    : schedule(owner),
      anchor(FusedBlock::by_results(site_of(owner, block))),
      sides(anchor.rows.size(), 1) {
  std::ranges::stable_partition(anchor.rows, [&](size_t position) {
    return !runs_along_memory(program(), anchor.site->target, anchor.site->iterators[position]);
  });
  fusion = fusion_around(program(), anchor, has_only_reducing_columns);
}

std::vector<size_t> RegisterTile::gainful_rows(size_t most) const {
  const auto gain_of = [&](size_t row) {
    Gain gain = Gain::kNothing;
    for (const FusedBlock& own : fusion) {
      gain = std::max(gain, gain_along(program(), *own.site, own.row(row)));
    }
    return gain;
  };
  std::vector<size_t> rows(anchor.rows.size() - 1);
  std::iota(rows.rbegin(), rows.rend(), 0);
  std::erase_if(rows, [&](size_t row) {
    return gain_of(row) == Gain::kNothing || !anchor.row(row).extent.as_constant();
  });
  std::ranges::stable_sort(rows, std::greater{}, gain_of);
  rows.resize(std::min(rows.size(), most));
  return rows;
}

void RegisterTile::choose_side(size_t row, std::vector<int64_t> options, int64_t most) {
  std::erase_if(options, [&](int64_t n) {
    // 7 serves only the extents that it divides, which no power of two fits.
    const bool is_awkward = n == 7 && anchor.row(row).extent.divisor() % n != 0;
    return n > 1 && (is_awkward || n > length_of(row) || n > most);
  });
  sides[row] = sample_if_several(schedule, "side_" + anchor.row(row).var.name(), options);
}

std::pair<std::vector<LoopRef>, std::vector<LoopRef>> RegisterTile::split_into_boxes(
    const KernelBlock& store) const {
  std::vector<LoopRef> boxes;
  std::vector<LoopRef> loops = schedule.get_loops(store.block);
  for (size_t row = 0; row < store.rows.size(); ++row) {
    LoopRef& loop = loops[store.rows[row]];
    const std::vector<LoopRef> parts =
        schedule.split(loop, {kRest, sides.empty() ? 1 : sides[row]});
    boxes.push_back(parts[0]);
    loop = parts[1];
  }
  put_in_order(schedule, {boxes, loops});
  return {boxes, loops};
}

}  // namespace tilewright
