// One scatter, as its strategies see it.
#pragma once

#include <vector>

#include "operators/reduction.h"
#include "tilewright/workload.h"

namespace tilewright::operators {

/// A tensor as [outer, length, inner], with the axis in the middle. The elements that differ only
/// on the axis form a line, and an update stays in its own line.
struct Lines {
  Lines(const Design& design, const std::vector<Index>& shape, int64_t axis);

  Expr offset(const Expr& o, const Expr& along, const Expr& i) const {
    return (((o * length) + along) * inner) + i;
  }

  /// The extents before the axis, and after it.
  std::vector<Index> before;
  std::vector<Index> after;
  Expr outer;
  Expr length;
  Expr inner;
  Expr elements;
};

/// The same coordinates in another shape.
struct Counterpart {
  Expr position;
  /// Whether that shape has them. The position means nothing otherwise.
  Expr exists;
};
Counterpart counterpart(const Design& design, const Expr& position, std::span<const Index> from,
                        std::span<const Index> to);

struct ScatterProblem {
  ScatterProblem(Design& design, const Program& program, const Scatter& keys);

  /// Where an index points on the axis, or -1 if it is out of range.
  Expr coordinate(KernelBuilder& b, const Expr& index) const;
  /// The offset in `out` for the update at `position`, which has that coordinate.
  Expr target(const Expr& position, const Expr& coordinate) const;

  Design& design;
  Reduction reduction;
  bool allows_atomics;
  /// Whether a negative index counts from the end of the axis.
  bool wraps;
  Memory data;
  Memory indices;
  Memory updates;
  Memory out;
  Memory status;
  /// Those of `data` and `out`, and those of `indices` and `updates`.
  Lines into;
  Lines from;
};

/// The first index out of range that one thread has met.
class BadIndex {
 public:
  BadIndex(KernelBuilder& b, const ScatterProblem& problem);

  void note(const Expr& is_bad, const Expr& position);
  /// Its position; or, if there is none, the number of updates.
  Expr position() const { return first_; }
  /// On a GPU: leaves the first of all threads' in `status`, which an earlier kernel has cleared.
  void report();

 private:
  KernelBuilder& b_;
  const ScatterProblem& problem_;
  Variable first_;
};

/// The updates, in an order that keeps that of each element's own.
struct UpdateList {
  /// The offset in `out` of each, or -1 for none. Null while it follows from the indices.
  Memory targets;
  Memory values;
};

/// The updates that one thread takes together: `items` of them, from `first` in steps of `step`.
struct Share {
  Expr first;
  Expr step;
  int64_t items = 0;

  Expr position(const Expr& item) const { return first + (item * step); }
};

/// Loads a share of an array of `length` > 0 into registers, with no branch between the loads.
/// Beyond the end, it repeats the last element.
Memory load_share(KernelBuilder& b, std::string name, const Memory& array, const Expr& length,
                  const Share& share);
/// Likewise the targets, which are -1 beyond the end. Notes bad indices in `bad`, if that is given.
Memory load_targets(KernelBuilder& b, const ScatterProblem& problem, const UpdateList& list,
                    const Share& share, BadIndex* bad);
/// The bytes that `load_targets` reads for all the updates.
double target_bytes(const ScatterProblem& problem, const UpdateList& list);

}  // namespace tilewright::operators
