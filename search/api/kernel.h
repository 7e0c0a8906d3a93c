// What the Python package needs of a Kernel, to compile graphs with it and to pickle it.
#pragma once

#include <string>
#include <vector>

#include "runtime/arguments.h"
#include "tilewright/kernel.h"

namespace tilewright {

/// A launch on addresses, by a caller who knows that no output overlaps another tensor or the
/// workspace. It checks all else. As in a public launch, the tensors leave out the constants, and
/// `prepared` is what `Kernel::prepare` has filled.
void launch_disjoint(const Kernel& kernel, const Arguments& arguments);

/// All that is needed to build a Kernel again, on any machine. It holds no machine code.
struct SavedKernel {
  /// As Loaded::Part, with the schedule's `to_json()`.
  struct Part {
    std::string trace;
    std::vector<Interval> serves;
  };

  std::vector<Part> parts;
  size_t axis = 0;
  Origin origin{};
};

SavedKernel save_kernel(const Kernel& kernel);
/// Replays and compiles each part. Throws as `Schedule::from_json` and `build` do.
Kernel restore_kernel(const SavedKernel& saved);

}  // namespace tilewright
