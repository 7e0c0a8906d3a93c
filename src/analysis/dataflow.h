// Which blocks produce and consume each buffer.
#pragma once

#include <optional>
#include <vector>

#include "ir/tree.h"

namespace tilewright {

std::vector<BlockSite> readers_of(const Program& program, BufferId buffer);
/// One block, or a reduction and the block that its initial value was moved to. None for an input.
std::vector<BlockSite> writers_of(const Program& program, BufferId buffer);
/// The innermost loops around all accesses of a buffer, outermost first.
std::vector<LoopPtr> common_loops(const std::vector<BlockSite>& blocks, BufferId buffer);

/// Whether the block has its top-level nest to itself.
bool is_unattached(const Program& program, const BlockSite& block);
/// Whether a loop's variable takes part in the binding of one of the block's reducing iterators.
bool feeds_reduction(const Loop& loop, const Block& block);

/// The position of the iterator that `index` is, if it is one and nothing more.
std::optional<size_t> iterator_at(const Block& block, const Index& index);

/// If the block reads `buffer` at one place only, whose indices are distinct spatial iterators
/// that span the buffer: for each axis, the position of its iterator.
std::optional<std::vector<size_t>> elementwise_read(const Program& program, const Block& block,
                                                    BufferId buffer);

}  // namespace tilewright
