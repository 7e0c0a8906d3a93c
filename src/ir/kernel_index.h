// From the index algebra to the kernel IR's plain arithmetic.
#pragma once

#include <functional>

#include "index/index.h"
#include "ir/kernel_expr.h"

namespace tilewright::kir {

/// i32 if it holds every value of `range`, else i64.
DType integer_type(Interval range);

/// Computes `index` in 32 bits wherever the ranges allow it, and divides nothing negative.
/// `looked_up` gives the value of a lookup that saturates to that range.
Expr from_index(const Index& index, const std::function<Expr(const Var&)>& value_of,
                const std::function<Expr(const Lookup&, Interval)>& looked_up = {});

}  // namespace tilewright::kir
