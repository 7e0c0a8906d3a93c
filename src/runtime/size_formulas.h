// The arithmetic that a launch does on its sizes.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "ir/plan.h"

namespace tilewright {

/// Expressions of a plan's sizes, as straight code in which each common part is computed once. The
/// grid and the tensor maps of a kernel can repeat one long formula many times.
class SizeFormulas {
 public:
  /// Stands for an expression that was added.
  enum class Slot : std::uint32_t {};

  explicit SizeFormulas(std::span<const kir::Size> sizes);

  Slot add(const kir::Expr& expr);

  /// Their values at some sizes. An expression is computed when it, or one that was added later, is
  /// first asked for. So an earlier one can tell that the rest have no meaning.
  class Values {
   public:
    Values(const SizeFormulas& formulas, std::span<const int64_t> sizes,
           std::pmr::memory_resource* memory);

    int64_t operator[](Slot slot);

   private:
    const SizeFormulas* formulas_;
    /// The sizes, then the results of the steps so far.
    std::pmr::vector<int64_t> known_;
  };

 private:
  struct Step {
    /// Nothing for a constant.
    std::optional<kir::IntOp> op;
    Slot first{};
    Slot second{};
    int64_t constant = 0;

    bool operator==(const Step&) const = default;
  };

  Slot slot_of(const Step& step);

  std::vector<kir::Variable> sizes_;
  std::vector<Step> steps_;
};

}  // namespace tilewright
