#include "rules/common/loops.h"

#include <algorithm>

#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {

LoopSite loop_site(const Schedule& schedule, LoopRef loop) {
  return locate<Loop>(program_of(schedule), state_of(schedule).node(loop));
}

bool is_fixed(const Schedule& schedule, LoopRef loop) {
  return loop_site(schedule, loop)->extent.as_constant().has_value();
}

LoopsByKind loops_by_kind(Schedule& schedule, BlockRef block) {
  const std::vector<LoopRef> loops = own_loops(schedule, block);
  const BlockSite site = site_of(schedule, block);
  LoopsByKind sorted;
  for (size_t i = 0; i < loops.size(); ++i) {
    (site->iterators[i].reduces ? sorted.reducing : sorted.spatial).push_back(loops[i]);
  }
  return sorted;
}

std::vector<LoopRef> chain(std::initializer_list<std::vector<LoopRef>> lists) {
  std::vector<LoopRef> all;
  for (const std::vector<LoopRef>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

void put_in_order(Schedule& schedule, std::initializer_list<std::vector<LoopRef>> lists) {
  const std::vector<LoopRef> order = chain(lists);
  const auto depth = [&](LoopRef loop) { return loop_site(schedule, loop).loops.size(); };
  if (!std::ranges::is_sorted(order, {}, depth)) schedule.reorder(order);
}

std::vector<int64_t> order_ending_in(size_t count, const std::vector<size_t>& inner) {
  std::vector<int64_t> order;
  for (size_t i = 0; i < count; ++i) {
    if (std::ranges::count(inner, i) == 0) order.push_back(static_cast<int64_t>(i));
  }
  order.insert(order.end(), inner.begin(), inner.end());
  return order;
}

std::vector<LoopRef> move_inward(Schedule& schedule, BlockRef block,
                                 const std::vector<size_t>& inner) {
  std::vector<LoopRef> loops = own_loops(schedule, block);
  std::vector<LoopRef> order;
  for (const int64_t i : order_ending_in(loops.size(), inner)) order.push_back(loops[i]);
  if (order != loops) schedule.reorder(order);
  return loops;
}

void pad_iterator(Schedule& schedule, BlockRef block, size_t position, int64_t multiple) {
  const BlockSite site = site_of(schedule, block);
  std::vector<int64_t> multiples(site->iterators.size(), 1);
  multiples[position] = multiple;
  if (site->iterators[position].extent.divisor() % multiple != 0) schedule.pad(block, multiples);
}

void permute_iterators(Schedule& schedule, BlockRef block, const std::vector<int64_t>& order) {
  schedule.transform_block_layout(block,
                                  map_to_vector(order, [](int64_t i) { return std::vector{i}; }));
}

std::vector<LoopRef> fuse_and_split(Schedule& schedule, const std::vector<LoopRef>& loops,
                                    std::vector<int64_t> factors) {
  auto first = loops.end() - 1;
  while (first != loops.begin() && is_fixed(schedule, *first)) --first;
  const LoopRef fused = first + 1 == loops.end() ? *first : schedule.fuse({first, loops.end()});

  factors.insert(factors.begin(), kRest);
  const std::vector<LoopRef> parts =
      factors.size() == 1 ? std::vector{fused} : schedule.split(fused, factors);
  return chain({{loops.begin(), first}, parts});
}

std::vector<LoopRef> merge_nests(Schedule& schedule,
                                 const std::vector<std::vector<LoopRef>>& nests) {
  std::vector<LoopRef> merged = nests.at(0);
  for (size_t level = 0; nests.size() > 1 && level < merged.size(); ++level) {
    merged[level] = schedule.merge(map_to_vector(nests, [&](auto& nest) { return nest[level]; }));
  }
  return merged;
}

void unroll_all(Schedule& schedule, const std::vector<LoopRef>& loops) {
  for (const LoopRef loop : loops) {
    if (is_fixed(schedule, loop) && extent_of(schedule, loop) > 1) schedule.unroll(loop);
  }
}

}  // namespace tilewright
