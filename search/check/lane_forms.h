// Indices, as the oracle computes them: for many unrelated iterations of one statement at once.
// Like the evaluator's, they use nothing of the index algebra, whose mistakes they must catch.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "index/index.h"

namespace tilewright::oracle {

inline constexpr size_t kLanes = 256;
/// An integer for each lane.
using Column = std::array<int64_t, kLanes>;

/// The value of a size, an iterator or a lookup.
struct Slot {
  /// Unset for a lookup.
  Var var;
  /// Unless it varies from lane to lane, only the first counts.
  bool varies = false;
  Column values{};
};

/// Gives the slot of a term's variable or lookup.
using SlotFinder = std::function<const Slot&(const Term&)>;

/// A constant, plus multiples of digits of slots and of other such sums.
class Form {
 public:
  Form() = default;
  Form(const Index& index, const SlotFinder& slots) { add(index, 1, slots); }

  /// The slots must outlive the form, and stay where they are.
  void add(const Index& index, int64_t scale, const SlotFinder& slots);
  /// Whether it may differ from lane to lane.
  bool varies() const;
  /// Sets the first `lanes` of `out`.
  void evaluate(size_t lanes, Column& out) const;

 private:
  struct Digit {
    /// Null for a digit of a sum, which is then the only element of `sum`.
    const Slot* slot = nullptr;
    std::vector<Form> sum;
    int64_t scale = 1;
    int64_t lower = 1;
    int64_t extent = Term::kUnbounded;

    /// Whether it may differ from lane to lane.
    bool varies = false;

    int64_t of(int64_t source) const;
  };

  /// The constant, and the digits that do not vary.
  int64_t uniform_part() const;

  int64_t constant_ = 0;
  std::vector<Digit> digits_;
};

}  // namespace tilewright::oracle
