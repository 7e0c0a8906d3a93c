// How the elements of a register buffer are spread over threads and their registers.
#pragma once

#include <optional>
#include <vector>

#include "analysis/region.h"

namespace tilewright::lowering {

/// Each coordinate is cut into digits. Some name the owning thread, and the rest its register.
class RegisterLayout {
 public:
  /// `(coordinate / lower) % extent` of one axis.
  struct Digit {
    size_t axis = 0;
    int64_t lower = 1;
    int64_t extent = 1;
    /// The digit counts threads, or registers, in steps of this many.
    int64_t step = 1;
  };

  /// The layout under which `thread` holds the element at `indices`. If `reg` is set, the indices
  /// are those of a fragment, and the registers that it counts become consecutive.
  RegisterLayout(const Region& region, const std::vector<Index>& indices, const Var& thread,
                 const std::optional<Var>& reg = std::nullopt);

  const std::vector<Digit>& thread_digits() const { return thread_digits_; }
  int64_t registers() const { return registers_; }

  /// The register in which `thread` holds the element, if it is known to hold it.
  std::optional<Index> register_of(const std::vector<Index>& indices, const Var& thread) const;

 private:
  void add_register_digit(size_t axis, int64_t lower, int64_t extent);

  std::vector<Digit> thread_digits_;
  std::vector<Digit> register_digits_;
  int64_t registers_ = 1;
};

}  // namespace tilewright::lowering
