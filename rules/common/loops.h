// Ordering, padding, fusing and merging the loops of blocks.
#pragma once

#include <initializer_list>
#include <vector>

#include "ir/tree.h"
#include "tilewright/schedule.h"

namespace tilewright {

LoopSite loop_site(const Schedule& schedule, LoopRef loop);
/// Whether the loop's extent is a constant.
bool is_fixed(const Schedule& schedule, LoopRef loop);

struct LoopsByKind {
  std::vector<LoopRef> spatial;
  std::vector<LoopRef> reducing;
};

/// The loops of a block that has one for each iterator.
LoopsByKind loops_by_kind(Schedule& schedule, BlockRef block);

/// The loops of all the lists, in order.
std::vector<LoopRef> chain(std::initializer_list<std::vector<LoopRef>> lists);
/// Reorders the loops of one nest to run as listed. If they do already, the trace gets no step.
void put_in_order(Schedule& schedule, std::initializer_list<std::vector<LoopRef>> lists);

/// The positions below `count`, with those of `inner` moved to the end.
std::vector<int64_t> order_ending_in(size_t count, const std::vector<size_t>& inner);
/// Reorders a block's own loops so that those of the iterators at `inner` come last, in that order.
/// Returns the loop of each iterator.
std::vector<LoopRef> move_inward(Schedule& schedule, BlockRef block,
                                 const std::vector<size_t>& inner);

/// Pads one iterator of an unscheduled block, unless `multiple` divides its extent already.
void pad_iterator(Schedule& schedule, BlockRef block, size_t position, int64_t multiple);

/// Puts an unscheduled block's iterators in this order, and with them the axes of a temporary
/// result.
void permute_iterators(Schedule& schedule, BlockRef block, const std::vector<int64_t>& order);

/// Fuses directly nested loops as far as dynamic extents allow, and splits `factors` off the last.
/// Returns the loops that result.
std::vector<LoopRef> fuse_and_split(Schedule& schedule, const std::vector<LoopRef>& loops,
                                    std::vector<int64_t> factors);

/// Merges the outermost loops of several nests, level by level, and returns them.
std::vector<LoopRef> merge_nests(Schedule& schedule,
                                 const std::vector<std::vector<LoopRef>>& nests);

/// Unrolls the loops that are fixed and have several iterations.
void unroll_all(Schedule& schedule, const std::vector<LoopRef>& loops);

}  // namespace tilewright
