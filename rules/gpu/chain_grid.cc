#include "rules/gpu/chain_grid.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/gpu/rules.h"

namespace tilewright {

std::optional<std::string> why_not_chained(const Program& program, const Block& head,
                                           int64_t widest,
                                           const std::function<bool(DType)>& multiplies) {
  const std::optional<Chain> chain = chain_from(program, locate<Block>(program, head.id));
  if (!chain) return "nothing reduces along its rows";
  for (const ChainBlock* product : {&chain->head(), chain->second_product()}) {
    if (product == nullptr) continue;
    const std::array<Expr, 2> factors = *factors_of(*product->site);
    if (!multiplies(factors[0].type()) || factors[1].type() != factors[0].type()) {
      return lacks_types_of(*product->site);
    }
  }
  if (!chain->is_streamable && chain->length().range().max > widest) {
    return "it needs whole rows, which no tile holds";
  }
  return why_no_plain_rows(*chain);
}

// The counts that are offered fill one wave, or a few.
int64_t offer_split_columns(ChainForm& form, int64_t tile_width, int64_t row_tiles, int64_t room) {
  const int64_t tiles = ceil_div(form.chain().length().range().max, tile_width);
  // A row's sums take one term for each tile.
  const int64_t least = ceil_div(tiles, kLongestRun);
  std::vector<int64_t> counts{least};
  for (const int64_t share : {4, 2, 8, 1, 16}) {
    const int64_t wanted = std::min(share * room / (4 * row_tiles), tiles);
    const int64_t count = wanted > least ? ceil_div(tiles, ceil_div(tiles, wanted)) : least;
    if (row_tiles < 2 * room && std::ranges::count(counts, count) == 0) counts.push_back(count);
  }
  const int64_t parts = sample_if_several(form.schedule, "split", counts);
  const int64_t length = ceil_div(tiles, parts) * tile_width;
  if (parts > 1) combine_parts(form.schedule, split_columns(form, length));
  return length;
}

bool choose_paired_tiles(Schedule& schedule, LoopRef rows, LoopRef columns) {
  const Var row = loop_site(schedule, rows)->var;
  return loop_site(schedule, columns)->guard.mentions([&](const Var& var) { return var == row; }) &&
         schedule.sample_branch("tiles", {"paired", "in_turn"}) == 0;
}

}  // namespace tilewright
