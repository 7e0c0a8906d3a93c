// What "right" means for a kernel's output.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "ir/program.h"
#include "ir/tensor.h"

namespace tilewright {

/// Inputs of small integers, sparse enough that sums are exact in any order and in the outputs'
/// types, yet dense enough that any lost term shows.
std::vector<Tensor> check_inputs(const Program& program, std::span<const int64_t> sizes,
                                 std::uint64_t seed);

/// How `actual` differs from `expected`, the outputs for `check_inputs`; nothing if it is right.
std::optional<std::string> compare_outputs(const Program& program, std::span<const Tensor> actual,
                                           std::span<const Tensor> expected);

/// Simulates `plan` on `check_inputs`, and compares with the evaluator's run of the unscheduled
/// `program`. Returns the fault or the difference; nothing if it is right.
std::optional<std::string> check_in_simulator(const Program& program, const kir::Plan& plan,
                                              std::span<const int64_t> sizes, std::uint64_t seed);

}  // namespace tilewright
