// The reference evaluator: what a program means.
#pragma once

#include <span>
#include <vector>

#include "ir/program.h"
#include "ir/tensor.h"

namespace tilewright {

/// A buffer's shape, given a value for each of `program.sizes`.
std::vector<int64_t> shape_of(const Program& program, BufferId buffer,
                              std::span<const int64_t> sizes);

/// Runs a program, scheduled or not, in order on the host, and returns its outputs. Throws Error if
/// it accesses a buffer out of bounds, reads an element before writing it, or leaves an element of
/// an output unwritten.
std::vector<Tensor> evaluate(const Program& program, std::span<const Tensor> inputs,
                             std::span<const int64_t> sizes = {});

/// Runs a program of fixed sizes on one tensor for each of its buffers, all taken as written.
void evaluate_in_place(const Program& program, std::span<Tensor> buffers);

}  // namespace tilewright
