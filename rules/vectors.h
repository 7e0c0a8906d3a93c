// Which way a block's operands lie in global memory, and how widely threads can access them.
#pragma once

#include <vector>

#include "ir/program.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The block's loads and its target, as far as they are in global memory.
std::vector<Access> global_accesses(const Program& program, const Block& block);

/// Whether consecutive values of the iterator are neighbours in memory.
bool runs_along_memory(const Program& program, const Access& access, const Iterator& iterator);

/// Whether the operand that a reduction reads most of is contiguous along its terms alone. Threads
/// that share a result then read neighbours, and threads that each own one do not.
bool reduces_along_memory(const Program& program, const Block& block);

/// The iterations that make one widest access of the narrowest operand that runs along `iterator`.
int64_t widest_vector(const Program& program, const Block& block, const Iterator& iterator);

/// Vectorizes the loop around a block, and assumes of each operand the alignment that widens it.
void vectorize_aligned(Schedule& schedule, BlockRef block, LoopRef loop);

}  // namespace tilewright
