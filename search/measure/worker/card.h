#pragma once

#include <functional>
#include <future>
#include <span>

#include "ir/target.h"
#include "runtime/gpu.h"
#include "search/measure/worker/array_kernels.h"

namespace tilewright::worker {

/// The GPU that a worker measures on, with all that outlasts a workload.
struct Card {
  explicit Card(int device);

  Target target;
  /// The array kernels, which are compiled while the context is being made.
  std::future<Binary> compiling;
  Context context;
  /// The vendor's libraries use whichever context is current.
  ContextScope current;
  Stream stream;
  Stopwatch stopwatch;
  ArrayKernels arrays;
};

/// Puts one call of a workload on the card's stream, given its inputs and then its outputs.
using Launch = std::function<void(std::span<void* const> tensors)>;

}  // namespace tilewright::worker
