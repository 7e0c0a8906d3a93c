#include "rules/common/reductions.h"

#include <algorithm>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "rules/common/decisions.h"
#include "support/math.h"

namespace tilewright {
namespace {

int64_t points_of_kind(const Block& block, bool reduces) {
  int64_t points = 1;
  for (const Iterator& iterator : block.iterators) {
    if (iterator.reduces == reduces) points = checked_mul(points, iterator.extent.range().max);
  }
  return points;
}

/// The writer of the one buffer that the block merely loads, if no other block reads it.
std::optional<BlockSite> partial_results_of(const Program& program, const Block& block) {
  const auto* load = block.value.as<Access>();
  if (load == nullptr || readers_of(program, load->buffer).size() != 1) return std::nullopt;
  const std::vector<BlockSite> writers = writers_of(program, load->buffer);
  return writers.size() == 1 ? std::optional(writers[0]) : std::nullopt;
}

}  // namespace

int64_t terms_of(const Block& block) { return points_of_kind(block, /*reduces=*/true); }
int64_t results_of(const Block& block) { return points_of_kind(block, /*reduces=*/false); }

int64_t dynamic_iterators(const Block& block, bool reduces) {
  return std::ranges::count_if(block.iterators, [&](const Iterator& iterator) {
    return iterator.reduces == reduces && !iterator.extent.as_constant();
  });
}

bool are_twins(const Program& program, const Block& a, const Block& b) {
  const std::optional<Substitution> renamed = same_domain(a, b);
  if (!a.combine || a.combine != b.combine || !renamed) return false;
  for (const Access& own : loads_of(a)) {
    for (const Access& other : loads_of(b)) {
      if (own.buffer == other.buffer && (*renamed)(own.indices) == other.indices) return true;
    }
  }
  const std::optional<BlockSite> of_a = partial_results_of(program, a);
  const std::optional<BlockSite> of_b = partial_results_of(program, b);
  return of_a && of_b && are_twins(program, **of_a, **of_b);
}

std::optional<int64_t> longest_run(const Block& block) {
  if (block.combine != Op::kAdd || !is_float(block.value.type())) return std::nullopt;
  return product_rank(block) > 0 ? kLongestProductRun : kLongestRun;
}

bool has_short_runs(const Block& block, int64_t accumulators) {
  const std::optional<int64_t> limit = longest_run(block);
  return !limit || ceil_div(terms_of(block), accumulators) <= *limit;
}

int64_t choose_parts(Schedule& schedule, std::string_view name, SplitOptions options) {
  std::erase_if(options.counts, [&](int64_t n) {
    return n < options.least || (n > 1 && (n > options.most || options.divides % n != 0));
  });
  return options.counts.empty() ? 1 : sample_if_several(schedule, name, options.counts);
}

}  // namespace tilewright
