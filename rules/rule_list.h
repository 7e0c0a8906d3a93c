// The built-in rules. Each has a file of its own.
#pragma once

#include "rules/rules.h"

namespace tilewright {

/// Decides, once for the program, whether its kernels are launched dependently.
void choose_launch(Schedule& schedule, BlockRef block);
/// Folds an elementwise temporary into its readers. Where that repeats work, it is a decision.
void auto_inline(Schedule& schedule, BlockRef block);

/// Cuts a reduction that has few results, or a very long sum, into parts, which a second block
/// combines.
void split_reduction(Schedule& schedule, BlockRef block);
/// Shares each row of a long reduction among threads, in one kernel with the other blocks that
/// work on those rows.
void fuse_rows(Schedule& schedule, BlockRef block);
/// The most accumulators among which `fuse_rows` can share the terms of each result, or 1.
int64_t most_row_threads(const Schedule& schedule, BlockRef block);
/// Gives each thread a few results, in one kernel with the other blocks that have those results.
/// It takes any block.
void auto_bind(Schedule& schedule, BlockRef block);

// A CPU's counterparts of the last two.

/// Reduces each long row in the lanes of a few vectors, in one loop with the other blocks that work
/// on those rows.
void vectorize_rows(Schedule& schedule, BlockRef block);
/// The most accumulators among which `vectorize_rows` can share the terms of each result, or 1.
int64_t most_row_lanes(const Schedule& schedule, BlockRef block);
/// Computes a few vectors of results at a time, in one loop with the other blocks that have those
/// results. It takes any block.
void vectorize_results(Schedule& schedule, BlockRef block);

}  // namespace tilewright
