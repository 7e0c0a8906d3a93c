// The oracle says what a right kernel may put in any one element of an output.
//
// It interprets the unscheduled program in interval arithmetic, on the host and on demand: an
// element costs only the elements that it depends on, each computed once. So one output of
// attention costs one row of scores, whatever the size of the whole.
#pragma once

#include <bitset>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "schedule/computation.h"
#include "search/check/influence.h"
#include "search/check/statements.h"

namespace tilewright {

/// An oracle has done more work than it was allowed.
class OverBudget : public Error {
 public:
  OverBudget() : Error("the oracle has passed its limit on work") {}
};

/// A set of terms of maxima and minima, numbered through the program, modulo its size.
using Terms = std::bitset<1024>;

class Oracle {
 public:
  /// Patterns that are shorter than their inputs must all have one length.
  Oracle(std::shared_ptr<const Statements> statements, std::span<const Tensor> patterns);
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;
  ~Oracle();

  /// The elements of a statement's result at these row-major positions. Throws OverBudget once
  /// `work` passes `limit`.
  std::vector<MarkedValue> elements(BufferId buffer, std::span<const int64_t> positions,
                                    int64_t limit = std::numeric_limits<int64_t>::max());

  /// The terms and the elementwise values that it has computed so far.
  int64_t work() const;
  /// Roughly the memory that it holds.
  size_t bytes() const;
  const MarkSource& marks() const;
  /// The terms that have decided an element so far, with no other as large or as small.
  const Terms& deciding() const;

 private:
  class Interpreter;
  std::unique_ptr<Interpreter> interpreter_;
};

}  // namespace tilewright
