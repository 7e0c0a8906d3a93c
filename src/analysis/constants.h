// What depends on `constant` tensors alone, and so may be computed once for many launches.
#pragma once

#include <vector>

#include "ir/tree.h"

namespace tilewright {

/// The bits of the words that small integers are packed into.
inline constexpr int64_t kWordBits = 32;

/// Whether it reads only constant buffers, and depends on no ranged size.
bool is_constant(const Program& program, const Expr& value);
/// The same for a block's value, its guard and its extents.
bool is_constant(const Program& program, const Block& block);

/// Whether the buffer is constant, or is computed from constants alone.
bool follows_from_constants(const Program& program, BufferId buffer);

/// Whether a nest is a part of the preparation: whether it writes a prepared buffer.
bool prepares(const Program& program, size_t nest);

/// The value, then the parts of each of its operands in turn. A guarded value has no further parts,
/// since they may be out of bounds where it fails.
std::vector<Expr> parts_of(const Expr& value);

/// The length of the aligned runs of `var` over which the value is known not to change: 128 for
/// `S[k / 128]`. Zero if it never does.
int64_t run_of(const Expr& value, const Var& var);

/// A byte for an integer that is known to fit one; else the value's own type.
DType narrowest_holder(const Expr& value);

}  // namespace tilewright
