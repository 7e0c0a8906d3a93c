// Bits, and the coded types (ir/coding.h), in terms of the IR's operations.
#pragma once

#include "ir/coding.h"
#include "ir/program.h"

namespace tilewright {

/// The type of a `let` of a coded type, which has one element in each byte: its value if that is an
/// integer, and else its code.
DType holder_of(Coding coding);
/// What such a byte holds for the value, which is rounded and saturated.
Expr held_as(Coding coding, const Expr& value);
/// The value that such a byte stands for.
Expr value_held(Coding coding, const Expr& held);

/// The element of a caller's packed tensor at these logical indices, as such a byte.
Expr unpacked(const Program& program, Access element);
/// The byte of a packed tensor that holds two such elements.
Expr packed(const Expr& low, const Expr& high);

}  // namespace tilewright
