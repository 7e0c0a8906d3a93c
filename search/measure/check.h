// What "right" means for a kernel's output.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/plan.h"
#include "ir/program.h"
#include "ir/tensor.h"

namespace tilewright {

/// Inputs that are small multiples of a power of two, so that sums are exact in any order, and
/// never zero, so that any lost term shows. `program` is unscheduled.
std::vector<Tensor> check_inputs(const Program& program, std::span<const int64_t> sizes,
                                 std::uint64_t seed);

/// The elements of one output that are not right.
struct Difference {
  int64_t count = 0;
  /// The first of them: its row-major position, and its two values.
  int64_t position = 0;
  double actual = 0;
  double expected = 0;

  std::string describe(std::string_view tensor, std::span<const int64_t> shape) const;
};

/// How `actual` differs from `expected`, the outputs for `check_inputs`; nothing if it is right.
std::optional<std::string> compare_outputs(const Program& program, std::span<const Tensor> actual,
                                           std::span<const Tensor> expected);

/// Simulates `plan` on `check_inputs`, and compares with the evaluator's run of the unscheduled
/// `program`. Returns the fault or the difference; nothing if it is right.
std::optional<std::string> check_in_simulator(const Program& program, const kir::Plan& plan,
                                              std::span<const int64_t> sizes, std::uint64_t seed);

}  // namespace tilewright
