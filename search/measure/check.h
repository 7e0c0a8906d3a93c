// The check, for kernels whose tensors are on the host. worker/output_checker.h has it for a
// device.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schedule/computation.h"

namespace tilewright {

/// The whole inputs that `patterns` stand for.
std::vector<Tensor> inputs_from(const Patterns& patterns, const Program& program,
                                std::span<const int64_t> sizes);

/// Runs a kernel on the inputs that it is given, and returns its outputs.
using RunKernel = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

inline constexpr size_t kAllCases = std::numeric_limits<size_t>::max();

/// Checks every element of a kernel's outputs, in each of the workload's check cases, or for loop
/// nests in the first `cases`. Returns the first that is wrong, if any. Throws Error.
std::optional<std::string> check_on_host(const Workload& workload, const RunKernel& run,
                                         std::span<const int64_t> sizes, std::uint64_t seed,
                                         size_t cases = kAllCases);
/// The same for `plan` in the simulator. It also returns a fault.
std::optional<std::string> check_in_simulator(const Workload& workload, const kir::Plan& plan,
                                              std::span<const int64_t> sizes, std::uint64_t seed,
                                              size_t cases = kAllCases);

}  // namespace tilewright
