// Cuts an unscheduled reduction into parts that meet in the workspace: as a decision where it has
// too few results for the SMs or cores, and always where its runs would be too long
// (rules/common/reductions.h). Later rules schedule both blocks. Any other block is left alone.
//
//   for i, k < 65536:     ->    for i, p < 16, k < 4096: P[p, i] += X[i, 4096 p + k]
//     S[i] += X[i, k]           for i, p < 16:           S[i] += P[p, i]

#include <algorithm>
#include <bit>
#include <limits>

#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/common/vector_access.h"
#include "rules/cpu/rules.h"
#include "rules/gpu/rules.h"
#include "rules/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

struct SplitLimits {
  /// The partial results that keep one SM or core busy.
  int64_t results = 0;
  /// The terms that make a partial result worth storing.
  int64_t terms = 0;
};
/// Where a team of threads shares each result, and where a thread has a vector of them.
constexpr SplitLimits kSplitAlongMemory{.results = 16, .terms = 1024};
constexpr SplitLimits kSplitAcrossMemory{.results = 8192, .terms = 16};
/// The same on a CPU, whose core is busy with one row, or with a few vectors of results.
constexpr SplitLimits kCpuSplitAlongMemory{.results = 4, .terms = 4096};
constexpr SplitLimits kCpuSplitAcrossMemory{.results = 256, .terms = 64};
/// Parts start at multiples of this, so that they are as well aligned as the whole.
constexpr int64_t kPartMultiple = 16;

SplitLimits split_limits(const Target& target, bool is_along_memory) {
  if (target.is_cpu()) return is_along_memory ? kCpuSplitAlongMemory : kCpuSplitAcrossMemory;
  return is_along_memory ? kSplitAlongMemory : kSplitAcrossMemory;
}

size_t longest_reducing(const Block& block) {
  const auto length = [](const Iterator& it) { return it.reduces ? it.extent.range().max : 0; };
  return std::ranges::max_element(block.iterators, {}, length) - block.iterators.begin();
}

int64_t longest_extent(const Block& block) {
  return block.iterators[longest_reducing(block)].extent.range().max;
}

/// Leaves `part` values of the longest reducing iterator to each result of the block.
void cut_into_parts(Schedule& schedule, BlockRef block, int64_t part) {
  // rfactor lists the spatial iterators first, and the later rules want the loops in that order.
  const std::vector<Iterator> iterators = site_of(schedule, block)->iterators;
  std::vector<int64_t> order = order_ending_in(iterators.size(), {});
  std::ranges::stable_partition(order, [&](int64_t i) { return !iterators[i].reduces; });
  if (!std::ranges::is_sorted(order)) permute_iterators(schedule, block, order);

  const size_t position = longest_reducing(*site_of(schedule, block));
  pad_iterator(schedule, block, position, part);
  schedule.split_iterator(block, position, part);
  schedule.rfactor(schedule.get_loops(block)[position]);
}

/// The most terms of a result that the later rules can add in short runs.
int64_t most_terms(const Schedule& schedule, BlockRef block) {
  const std::optional<int64_t> run = longest_run(*site_of(schedule, block));
  if (!run) return std::numeric_limits<int64_t>::max();
  const bool is_cpu = state_of(schedule).target.is_cpu();
  return *run * (is_cpu ? most_row_lanes : most_row_threads)(schedule, block);
}

void offer_parts(Schedule& schedule, BlockRef block) {
  const BlockSite site = site_of(schedule, block);
  const int64_t length = longest_extent(*site);
  const Target& target = state_of(schedule).target;
  const SplitLimits limits =
      split_limits(target, reduces_along_memory(program_of(schedule), *site));
  const int64_t wanted =
      limits.results * target.processors / std::max<int64_t>(results_of(*site), 1);
  SplitOptions options{.least = ceil_div(terms_of(*site), most_terms(schedule, block)),
                       .most = std::min({length, terms_of(*site) / limits.terms, wanted})};
  // Two parts do not pay for the second kernel.
  std::erase(options.counts, 2);
  const int64_t parts = choose_parts(schedule, "parts", options);
  if (parts == 1) return;
  const int64_t part = ceil_div(length, parts);
  cut_into_parts(schedule, block, part > kPartMultiple ? round_up(part, kPartMultiple) : part);
}

}  // namespace

void split_reduction(Schedule& schedule, BlockRef block) {
  if (!site_of(schedule, block)->combine) return;
  offer_parts(schedule, block);
  // More results may change which rule takes the block, and one iterator may not be enough.
  while (terms_of(*site_of(schedule, block)) > most_terms(schedule, block)) {
    const BlockSite site = site_of(schedule, block);
    const int64_t room = most_terms(schedule, block) / (terms_of(*site) / longest_extent(*site));
    cut_into_parts(schedule, block, std::bit_floor<std::uint64_t>(std::max<int64_t>(room, 1)));
  }
}

}  // namespace tilewright
