// A value whose indices decide which tensors it reads, as a concatenation's do, taken apart:
//
//   select(j < 64, pad(A[j], 0), pad(B[j - 64], 0))   =>   A[j]       where j < 64
//                                                          B[j - 64]  where 63 < j
//
// A condition that parts two cases is a seam. A select between a load and a constant has none.
#pragma once

#include <functional>
#include <vector>

#include "ir/tree.h"

namespace tilewright {

struct Case {
  Guard guard;
  /// It may be evaluated only where the guard holds.
  Expr value;
};

/// Exactly one of the cases holds anywhere. Only `wanted` seams are cut, and none if that would
/// make more than 8 cases: the one case is then the value as it is.
std::vector<Case> cases_of(const Expr& value,
                           const std::function<bool(const Index& seam)>& wanted = {});

/// For counting a block's work, of which each iteration runs one case: the block as if all ran the
/// last, in which any ragged edge lies.
BlockSite with_last_case(BlockSite block);

/// The conditions of `guard` that do not follow from `known`.
Guard beyond(const Guard& guard, const Guard& known);
/// The value, with no test of what follows from `known`.
Expr assuming(const Expr& value, const Guard& known);

/// The same condition, without the terms that are too small to decide it: `64 a + x < 128` becomes
/// `a < 2`, if x is below 64.
Index coarsened(const Index& condition);
Guard coarsened(const Guard& guard);

/// The largest divisor of `extent` such that no seam crosses a run of so many values of `var` that
/// starts at a multiple of it.
int64_t seamless_run(const std::vector<Case>& cases, const Var& var, int64_t extent);

}  // namespace tilewright
