// Which way a block's operands lie in global memory, and how widely threads can access them.
#pragma once

#include <vector>

#include "ir/program.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The block's loads and its target, as far as they are in global memory.
std::vector<Access> global_accesses(const Program& program, const Block& block);

/// How many indices of the access mention `var`.
int64_t axes_following(const Access& access, const Var& var);
/// Whether, of two iterators, only `first` indexes the contiguous axis of a global access.
bool is_contiguous_along(const Program& program, const Access& access, const Var& first,
                         const Var& second);
/// Whether consecutive values of the iterator are neighbours in memory.
bool runs_along_memory(const Program& program, const Access& access, const Iterator& iterator);

/// Whether the operand that a reduction reads most of is contiguous along its terms alone. Threads
/// that share a result then read neighbours, and threads that each own one do not.
bool reduces_along_memory(const Program& program, const Block& block);

/// The iterations that make one widest access of the narrowest operand that runs along `iterator`.
int64_t widest_vector(const Program& program, const Block& block, const Iterator& iterator);

/// The most neighbouring values of a block's iterator, up to 16 bytes, that one of its global
/// accesses can take at once: they are contiguous, aligned, and all within its guards or all
/// beyond.
int64_t longest_vector(const Program& program, const Block& block, size_t iterator);

/// Relies on as much alignment of the block's global operands as vectors of that length can use.
void assume_vector_alignment(Schedule& schedule, BlockRef block, int64_t elements);
/// Relies on that alignment of all that the block loads.
void assume_aligned_loads(Schedule& schedule, BlockRef block, int64_t bytes);
/// Vectorizes the loop around a block, and assumes of each operand the alignment that widens it.
void vectorize_aligned(Schedule& schedule, BlockRef block, LoopRef loop);

}  // namespace tilewright
