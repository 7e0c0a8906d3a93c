// What the primitives that add or move a block have in common.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/region.h"

namespace tilewright {

/// A new temporary with one axis for each of some iterators of a block.
struct Cache {
  /// Its element, in terms of those iterators.
  Access access;
  /// A block without a target or a value yet, which has its own spatial twin of each of them.
  Block twin;
  Substitution to_twin;
};

/// Adds a number to the name if another buffer has it.
Cache add_cache(Program& program, const std::string& name, DType type, Scope scope,
                const std::vector<Iterator>& iterators);

/// Has `block` write a cache in place of its target. Returns the twin, which copies it there.
Block divert_result(const Program& program, Block& block, const Cache& cache);

/// The block's spatial iterators; in the order of its target's axes, if they index it plainly.
std::vector<Iterator> result_axes(const Block& block);

/// The buffer that a block writes (kResult) or loads.
BufferId operand_buffer(const Block& block, int64_t operand);

/// Rewrites a block's loads of one buffer. Refuses a block that has none, or that is in a tile.
void replace_loads_of(Program& program, const BlockSite& reader, BufferId buffer,
                      const std::function<Expr(const Access&)>& replacement);

/// Gives a new block the top-level nest at `position`, and its target's name.
NodeId insert_nest(Program& program, size_t position, Block block);

/// For each iterator of a block, the values that it takes; unset for all of them.
using Spans = std::vector<std::optional<Span>>;

/// Puts a block at `position` in the body of `loop`, in one new loop for each iterator.
void insert_in_loop(Program& program, const Loop& loop, ptrdiff_t position, Block block,
                    const Spans& spans);

/// The position in the loop's body of the statement that holds `block`.
ptrdiff_t child_holding(const Loop& loop, const BlockSite& block);

/// The box of its result that a block completes in each iteration of a loop around it. Refuses if
/// that is no box, or is not complete.
Region finished_region(const BlockSite& block, const Loop& loop);

/// For each iterator of `consumer`, the span that one iteration of `loop` has finished for it.
/// Those of `producers` that are in other nests set no limit.
Spans spans_finished_in(const Program& program, const Block& consumer,
                        const std::vector<BlockSite>& producers, const LoopSite& loop);

/// A block that was moved into loops which it reduces over accumulates across their iterations.
void require_accumulates_in_order(const Program& program, const BlockSite& block);

/// Gives a reduction's initial value a block of its own, just before `loop`. Returns that block.
NodeId move_init_before(Program& program, const BlockSite& block, const LoopSite& loop);

/// Whether `later` must run after `earlier`.
bool depends_on(const Block& later, const Block& earlier);

}  // namespace tilewright
