// Cuts an unscheduled reduction into parts that meet in the workspace: as a decision where it has
// too few results for the SMs or cores, and always where its runs would be too long
// (rules/common/reductions.h). Its twins are cut alike, so that they can share its kernels. Later
// rules schedule all the blocks. Any other block is left alone.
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
/// Teams take a reduction across memory only if it is small. If there are this many, they are done
/// before a second kernel could start.
constexpr int64_t kEnoughTeams = 64;
/// Columns of this length, with so many terms in all, have at least this share of the wanted parts.
constexpr int64_t kLongColumn = 1024;
constexpr int64_t kManyTerms = int64_t{1} << 20;
constexpr int64_t kLeastShareOfWanted = 8;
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

/// The unscheduled twins of a reduction, with itself, in the order in which they run.
std::vector<NodeId> twins_of(const Program& program, const Block& block) {
  std::vector<NodeId> twins;
  for (const BlockSite& other : blocks_of(program)) {
    if (other->id == block.id ||
        (are_twins(program, block, *other) && is_unscheduled(program, other)))
      twins.push_back(other->id);
  }
  return twins;
}

/// A thread takes a whole part of a column, so few long columns need many parts to keep enough
/// loads in flight. The estimate counts a round trip alike however few bytes it fetches.
void offer_many_parts(SplitOptions& options, const Block& block, int64_t wanted) {
  if (terms_of(block) < kLongColumn || results_of(block) * terms_of(block) < kManyTerms) return;
  options.counts.insert(options.counts.end(), {2048, 4096});
  options.least = std::max(options.least, std::min(wanted / kLeastShareOfWanted, options.most / 2));
}

/// A little longer than it need be, if the parts are then all whole.
int64_t part_length(int64_t length, int64_t parts) {
  const int64_t least = ceil_div(length, parts);
  if (least <= kPartMultiple) return least;
  const int64_t aligned = round_up(least, kPartMultiple);
  const int64_t next = aligned + kPartMultiple;
  const bool is_near = 8 * kPartMultiple <= aligned;
  return is_near && length % aligned != 0 && length % next == 0 ? next : aligned;
}

void offer_parts(Schedule& schedule, BlockRef block) {
  const BlockSite site = site_of(schedule, block);
  const std::vector<NodeId> twins = twins_of(program_of(schedule), *site);
  if (twins.back() != site->id) return;  // The last has decided for all.
  const int64_t length = longest_extent(*site);
  const Target& target = state_of(schedule).target;
  const bool is_along_memory = reduces_along_memory(program_of(schedule), *site);
  if (!target.is_cpu() && !is_along_memory && results_of(*site) >= kEnoughTeams &&
      most_row_threads(schedule, block) > 1) {
    return;
  }
  const SplitLimits limits = split_limits(target, is_along_memory);
  const int64_t wanted = limits.results * target.processors /
                         std::max<int64_t>(results_of(*site) * std::ssize(twins), 1);
  SplitOptions options{.least = ceil_div(terms_of(*site), most_terms(schedule, block)),
                       .most = std::min({length, terms_of(*site) / limits.terms, wanted})};
  // Two parts do not pay for the second kernel.
  std::erase(options.counts, 2);
  if (!target.is_cpu() && !is_along_memory) offer_many_parts(options, *site, wanted);
  const int64_t parts = choose_parts(schedule, "parts", options);
  if (parts == 1) return;
  for (const NodeId twin : twins) {
    cut_into_parts(schedule, handle_of(schedule, twin), part_length(length, parts));
  }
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
