#include "rules/sum_runs.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "support/math.h"

namespace tilewright {

std::optional<int64_t> longest_run(const Block& block) {
  if (block.combine != Op::kAdd || !is_float(block.value.type())) return std::nullopt;
  return product_rank(block) > 0 ? kLongestProductRun : kLongestRun;
}

bool has_short_runs(const Block& block, int64_t accumulators) {
  const std::optional<int64_t> limit = longest_run(block);
  return !limit || ceil_div(terms_of(block), accumulators) <= *limit;
}

bool has_short_runs(const Fusion& fusion, int64_t accumulators) {
  return std::ranges::all_of(
      fusion, [&](const FusedBlock& own) { return has_short_runs(*own.site, accumulators); });
}

}  // namespace tilewright
