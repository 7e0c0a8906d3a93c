#include "rules/warp_split.h"

#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The results that keep one processor busy.
constexpr int64_t kResultsPerProcessor = int64_t{128} * 128;
/// A shorter part spends more time on its result than on its terms.
constexpr int64_t kLeastPartTerms = 256;
/// Each part starts on a whole vector, of any type.
constexpr int64_t kPartTermsMultiple = 16;

}  // namespace

size_t split_sum(Schedule& schedule, BlockRef product, size_t terms) {
  const BlockSite block = site_of(schedule, product);
  int64_t results = 1;
  for (const Iterator& iterator : block->iterators) {
    if (!iterator.reduces) results = checked_mul(results, iterator.extent.range().max);
  }
  const int64_t room =
      state_of(schedule).target.processors / ceil_div(results, kResultsPerProcessor);
  const int64_t length = block->iterators[terms].extent.as_constant().value_or(0);
  std::vector<int64_t> options{1};
  for (int64_t parts = 2; parts <= room && parts * kLeastPartTerms <= length; parts *= 2) {
    if (length % (parts * kPartTermsMultiple) == 0) options.push_back(parts);
  }
  const int64_t parts = options.size() == 1 ? 1 : schedule.sample_categorical("split", options);
  if (parts == 1) return terms;
  schedule.rfactor(schedule.split(schedule.get_loops(product)[terms], {parts, kRest})[0]);
  return terms + 1;
}

}  // namespace tilewright
