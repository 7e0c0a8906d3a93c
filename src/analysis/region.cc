#include "analysis/region.h"

#include <algorithm>

namespace tilewright {
namespace {

/// Whether the digits count through 0, 1, 2, ... with no gap and no repeat.
bool is_dense(const Index& index) {
  std::vector<Term> terms = index.terms();
  std::erase_if(terms, [](const Term& term) { return term.digit_range().count() == 1; });
  std::ranges::sort(terms, {}, &Term::scale);
  int64_t next = 1;
  for (const Term& term : terms) {
    if (term.scale != next) return false;
    next *= term.digit_range().count();
  }
  return true;
}

}  // namespace

Region region_of(const Block& block, const Access& access, const std::vector<LoopPtr>& inner) {
  Region region;
  for (const Index& index : bindings_of(block)(access.indices)) {
    // A lookup that no inner loop moves is one coordinate, not any of its range.
    const Separated parts =
        separate(has_lookup(index) ? only_steps(inner)(index) : index, is_index_of(inner));
    const Interval range = parts.inner.range();
    region.push_back({parts.outer + range.min, range.count()});
  }
  return region;
}

void include(Region& region, const Region& other, const Buffer& buffer) {
  if (region.empty()) region = other;
  for (size_t axis = 0; axis < region.size(); ++axis) {
    Span& span = region[axis];
    const Interval shift = (other[axis].min - span.min).range();
    if (shift.count() == 1) {
      const int64_t first = std::min<int64_t>(shift.min, 0);
      span = {span.min + first, std::max(span.extent, shift.min + other[axis].extent) - first};
    } else {
      span = {0, buffer.shape[axis].range().max};
    }
  }
}

bool fills_its_region(const Block& block, const std::vector<LoopPtr>& inner) {
  const auto is_inner = is_index_of(inner);
  const auto is_outer = [&](const Var& var) { return !is_inner(var); };
  for (const Index& index : bindings_of(block)(block.target.indices)) {
    const Index varying = separate(index, is_inner).inner;
    if (varying.mentions(is_outer) || has_lookup(varying) || !is_dense(varying)) return false;
  }
  return std::ranges::none_of(inner,
                              [&](const LoopPtr& loop) { return loop->guard.mentions(is_outer); });
}

}  // namespace tilewright
