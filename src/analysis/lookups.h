// Indices from data (index/index.h), as blocks use them. A table is read straight from global
// memory wherever an index needs it, so an earlier kernel must have finished it.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "ir/tree.h"

namespace tilewright {

bool has_lookup(const Guard& guard);
bool has_lookup(const Expr& value);
/// The buffers from which the block takes indices.
std::set<BufferId> tables_of(const Block& block);
/// Whether any block takes indices from the buffer.
bool is_table(const Program& program, BufferId buffer);
/// Refuses a step that would leave a table anywhere but whole in global memory.
void require_no_table(const Program& program, BufferId buffer);

/// Visits each lookup as an index of its own, after those within it.
void for_each_whole_lookup(const Index& index, const std::function<void(const Index&)>& visit);

/// Makes a lookup of each integer element that is compared with an index, if `may_be_table` accepts
/// its buffer. `j < Length[b]` is then a mask on indices (masks.h).
Expr with_bounds_looked_up(const Program& program, const Expr& value,
                           const std::function<bool(BufferId)>& may_be_table);

/// The largest divisor of `extent` such that no lookup changes within a run of so many values of
/// `var` that starts at a multiple of it. For a paged cache, it is at most a page.
int64_t steady_run(const Expr& value, const Var& var, int64_t extent);

/// A condition under the data that suit it best. Kernels are timed on such lengths.
Index at_full_lengths(const Index& condition);
/// At most so many elements of its buffer are read by a load that has lookups; else nothing.
std::optional<double> most_gathered(const Program& program, const Access& load);

}  // namespace tilewright
