// The ways to carry out a scatter (docs/internals/architecture.md).
#pragma once

#include <string_view>

#include "operators/scatter_problem.h"

namespace tilewright::operators {

struct ScatterStrategy {
  std::string_view name;
  /// Whether it gives the right result for this problem on this target. Null if it always does.
  bool (*applies)(const ScatterProblem& problem);
  /// False if it would leave a large input to few threads, or waste memory. Null if it never would.
  bool (*is_parallel)(const ScatterProblem& problem);
  /// Takes its decisions, and adds its kernels.
  void (*write)(const ScatterProblem& problem);
};

extern const ScatterStrategy kSharedScatter;                                // scatter_shared.cc
extern const ScatterStrategy kWinnerScatter, kAtomicScatter, kLineScatter;  // scatter_global.cc
extern const ScatterStrategy kSortedScatter;                                // scatter_sorted.cc
extern const ScatterStrategy kOwnerScatter, kCopiesScatter;                 // scatter_cpu.cc

}  // namespace tilewright::operators
