// The passes of lowering, in their order. Each has a file of its own, and throws ScheduleError if
// the schedule asks for what cannot be done.
#pragma once

#include "lower/draft.h"

namespace tilewright::lowering {

/// Has the tiles of a balanced loop start, and touch global memory, by the width of the launch.
void balance_tiles(Draft& draft);
/// Finds the shared buffers that must be rounded to TF32, since their MMAs would truncate them.
void find_tf32_buffers(Draft& draft);
/// Copies the loop IR's nest, with bindings substituted and each tile matched to its intrinsic.
void outline(Draft& draft);
/// Counts local buffers' coordinates from their regions, and plans shared memory. A shared access
/// is left with its offset, before the swizzle; then, if it is remote, the rank that has it.
void shrink_buffers(Draft& draft);
/// Gives the fills of a pipeline to a producer, and the rest to the consumers.
void split_roles(Draft& draft);
/// Turns each loop that is bound within the CTA into a team, and its index into thread digits.
void bind_threads(Draft& draft);
/// Finds the thread that owns each element of each register buffer, and has the owners do the work
/// on it. A register access is left with one index: the register's number.
void assign_owners(Draft& draft);
/// Drops the zeroing of sums that the MMAs after it can overwrite.
void overwrite_zeroed_sums(Draft& draft);
/// Turns each exchange among a team's threads into shuffles and a trip through shared memory.
void expand_exchanges(Draft& draft);
/// Cuts the tiles of a streamed distribution into pieces, and has the workers add those up.
void stream_tiles(Draft& draft);
/// In a pipeline without a producer, moves the fills ahead of the iterations that read them.
void skew_ring(Draft& draft);
/// Hands a pipeline's slots back and forth between the roles, through mbarriers.
void build_ring(Draft& draft);
/// Gives the pipelined loop of balanced tiles a version for each width of its MMAs.
void narrow_mmas(Draft& draft);
/// Has the producer ask L2 for its first loads before it waits for the previous kernel.
void prefetch_first_steps(Draft& draft);
/// Groups asynchronous instructions into batches, and awaits all but the stores.
void close_batches(Draft& draft);
/// Has the cluster meet between sibling loops that are bound to it.
void separate_cluster_stages(Draft& draft);
/// Orders conflicting accesses outside the ring, with barriers, proxy fences and waits.
void resolve_hazards(Draft& draft);
/// Ends the stores through tensor maps where their balanced tile ends.
void cut_stores(Draft& draft);
/// Widens the memory accesses of vectorized loops.
void widen_accesses(Draft& draft);
/// Writes the kernel's body and its launch.
void expand(Draft& draft);

}  // namespace tilewright::lowering
