#pragma once

#include <vector>

#include "simulate/storage.h"

namespace tilewright::simulator {

/// A register array, in all lanes of one warp. Times are those of the warp's MMA queue.
class Registers {
 public:
  /// Starts the array's life afresh, with no contents.
  void declare(const Array& array, Mask lanes);

  /// Accesses by ordinary code.
  const Values& read(const Array& array, int64_t offset) const;
  Values& write(const Array& array, int64_t offset);
  /// An access by the asynchronous MMA that completes at `time`.
  Values& lend(const Array& array, int64_t offset, Time time);

  /// For a Fence::kMma that names the array.
  void fence();
  /// For a Wait that names the array, after which the queue has reached `completed`.
  void settle(Time completed) { settled_ = completed; }

 private:
  struct Element {
    Values values;
    Time lent_until = 0;
    bool needs_fence = false;
  };

  std::vector<Element> elements_;
  Time settled_ = 0;
};

}  // namespace tilewright::simulator
