// Which blocks produce and consume each buffer.
#pragma once

#include <optional>
#include <vector>

#include "ir/tree.h"

namespace tilewright {

std::vector<BlockSite> readers_of(const Program& program, BufferId buffer);
/// One block, or a reduction and the block that its initial value was moved to. None for an input.
std::vector<BlockSite> writers_of(const Program& program, BufferId buffer);
/// The blocks that write what `consumer` reads, in the order in which they run.
std::vector<BlockSite> producers_of(const Program& program, const Block& consumer);
/// The innermost loops around all accesses of a buffer, outermost first.
std::vector<LoopPtr> common_loops(const std::vector<BlockSite>& blocks, BufferId buffer);

/// A global buffer that one nest both writes and reads, if there is one.
std::optional<BufferId> global_read_back(const Program& program, size_t nest);

/// Whether the block has its top-level nest to itself.
bool is_unattached(const Program& program, const BlockSite& block);
/// Whether a loop's variable takes part in the binding of one of the block's reducing iterators.
bool feeds_reduction(const Loop& loop, const Block& block);
/// The same for its spatial iterators.
bool feeds_result(const Loop& loop, const Block& block);

/// Whether the target's indices are the spatial iterators, each once.
bool has_plain_target(const Block& block);
/// For a writer with a plain target: the values of its iterators where it writes `element`.
Substitution iterators_at(const Block& writer, const Access& element);

/// The position of the iterator that `index` is, if it is one and nothing more.
std::optional<size_t> iterator_at(const Block& block, const Index& index);

/// If the block reads `buffer` at one place only, whose indices are distinct iterators that span
/// the buffer: for each axis, the position of its iterator.
std::optional<std::vector<size_t>> spanning_read(const Program& program, const Block& block,
                                                 BufferId buffer);
/// The same, if none of those iterators reduces.
std::optional<std::vector<size_t>> elementwise_read(const Program& program, const Block& block,
                                                    BufferId buffer);
/// Whether the block reads each element of the buffer at just one of its points.
bool reads_each_once(const Program& program, const Block& block, BufferId buffer);
/// The writers of the buffers that the block reads in that way, and no other block reads.
std::vector<BlockSite> sole_sources(const Program& program, const Block& block);

}  // namespace tilewright
