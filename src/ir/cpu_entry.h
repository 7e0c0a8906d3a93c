#pragma once

namespace tilewright::kir {

/// The function that runs a plan for a CPU: `void (void* const* arrays, const long long* sizes)`.
/// It takes the address of each of the plan's globals, and a value for each of its sizes.
inline constexpr const char* kCpuEntry = "tilewright_run";
/// It leaves out the kernels that prepare. If there are any, a second function runs those, whose
/// name has this after the first's.
inline constexpr const char* kCpuPreparationSuffix = "_prepare";

}  // namespace tilewright::kir
