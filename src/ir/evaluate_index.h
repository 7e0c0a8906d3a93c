// Indices, as the evaluator computes them: for many iterations at once.
//
// A run is a series of consecutive iterations of the innermost loops around a block, and each of
// them is a lane. None of this uses the index algebra or trusts a variable's declared range, so the
// evaluator can catch their mistakes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "index/guard.h"
#include "ir/tensor.h"

namespace tilewright::evaluator {

inline constexpr int64_t kMaxLanes = 256;
using Lane = std::uint8_t;
/// Some lanes of a run, in increasing order.
using Lanes = std::span<const Lane>;

/// The first `count` lanes.
Lanes first_lanes(int64_t count);

/// A loop variable. At lane n its value is `values.min + n / period % extent`.
struct Counter {
  /// Over the current run.
  Interval values;
  int64_t period = 1;
  int64_t extent = 1;
};

/// An index at each lane of a run.
struct LaneValues {
  int64_t base = 0;
  const int64_t* offsets = nullptr;

  int64_t operator[](Lane lane) const { return base + offsets[lane]; }
};

/// A constant, plus multiples of counters and of digits of other such sums.
class LaneIndex {
 public:
  explicit LaneIndex(int64_t constant = 0);
  explicit LaneIndex(const Counter* counter);

  /// The element of `table` at `indices`, as a Lookup with that range has it.
  LaneIndex(const Tensor* table, std::vector<LaneIndex> indices, Interval range);

  /// Adds `scale * (other / lower % extent)`.
  void add(const LaneIndex& other, int64_t scale, int64_t lower = 1,
           int64_t extent = Term::kUnbounded);

  /// Holds the value at every lane of the current run. Exact for a run of one lane, but for
  /// lookups.
  Interval range() const;
  /// Valid at `lanes`, until the next call.
  LaneValues values(Lanes lanes);

 private:
  struct Multiple {
    const Counter* counter;
    int64_t scale;
  };
  struct Digit;

  void tabulate(int64_t lanes);
  LaneValues looked_up(Lanes lanes);

  /// If set, this is a lookup and nothing more.
  const Tensor* table_ = nullptr;
  std::vector<LaneIndex> indices_;
  Interval limits_;

  int64_t constant_ = 0;
  std::vector<Multiple> multiples_;
  std::vector<Digit> digits_;
  /// What the multiples add at each lane, which is the same in every run.
  std::vector<int64_t> steps_;
  std::vector<int64_t> offsets_;
};

struct LaneIndex::Digit {
  LaneIndex source;
  int64_t scale;
  int64_t lower;
  int64_t extent;

  int64_t wrap(int64_t quotient) const;
  Interval range() const;
};

/// What the variables in scope stand for.
class Bindings {
 public:
  void push(const Var& var, LaneIndex value) { entries_.emplace_back(var, std::move(value)); }
  /// The tensors of the buffers, in their order, for lookups.
  void add_table(const Tensor* table) { tables_.push_back(table); }
  void pop(size_t count) { entries_.resize(entries_.size() - count); }
  LaneIndex operator()(const Index& index) const;
  /// The value of an index that depends on dynamic sizes alone.
  int64_t constant(const Index& index) const { return (*this)(index).range().min; }

 private:
  const LaneIndex& find(const Var& var) const;

  std::vector<std::pair<Var, LaneIndex>> entries_;
  std::vector<const Tensor*> tables_;
};

/// A conjunction of conditions `0 <= index < extent`.
class LaneFilter {
 public:
  void require_within(LaneIndex index, int64_t extent);
  void require_all(const Guard& guard, const Bindings& bindings);

  /// Those of `lanes` at which all hold. Valid until the next call.
  Lanes operator()(Lanes lanes);

 private:
  std::vector<std::pair<LaneIndex, int64_t>> conditions_;
  std::vector<Lane> kept_;
};

}  // namespace tilewright::evaluator
