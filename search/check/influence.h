// Which parts of a program have a say in a value.
//
// A constant that no input reaches, or that is lost beside a far larger term, could be anything in
// a kernel, and the check would not see it. So each input, constant, comparison and function has a
// mark, which travels with the values for as long as a small change of it would change them. The
// check then looks for inputs on which every mark reaches an output.
#pragma once

#include <array>
#include <cstdint>

#include "search/check/enclosure.h"

namespace tilewright {

/// A set of marks. A program with more than 63 gives some of them the same bit.
using Marks = std::uint64_t;
/// On every value that follows some input.
inline constexpr Marks kFollowsInput = 1;

/// A set of inputs, by their positions modulo 64.
using InputSet = std::uint64_t;

/// Hands out the marks of one program.
class MarkSource {
 public:
  /// `inputs` decide whether that part has a say.
  Marks next(InputSet inputs);
  Marks all() const { return all_; }
  InputSet inputs_behind(int bit) const { return inputs_.at(bit); }

 private:
  int count_ = 0;
  Marks all_ = 0;
  std::array<InputSet, 64> inputs_{};
};

struct MarkedValue {
  Enclosure value;
  Marks marks = 0;
};

/// The marks of one operation's own.
struct OperationMarks {
  /// A comparison that barely holds, a function where it curves, or a cast that saturates.
  Marks first = 0;
  /// A comparison that barely fails.
  Marks second = 0;
  /// The two sides of `<` or `<=` are equal.
  Marks tie = 0;

  /// `from` and `to` are the types of its operand and its result.
  static OperationMarks of(Op op, DType from, DType to, InputSet inputs, MarkSource& source);
};

/// A zero hides the other operand. It would hide a change of its own input as well.
inline Marks marks_of_product(const MarkedValue& a, const MarkedValue& b, bool is_zero) {
  return is_zero ? (a.value.is_zero() ? a.marks : b.marks) & ~kFollowsInput : a.marks | b.marks;
}

/// The marks of `result`, which any operation but a select has made of `a` and `b`.
Marks marks_after(Op op, const OperationMarks& own, const MarkedValue& a, const MarkedValue& b,
                  const Enclosure& result);

/// The marks of a sum: those of its large terms.
class SumMarks {
 public:
  void add(const MarkedValue& term) {
    const double size = term.value.magnitude();
    const double largest = large_.value.high;
    if (size == 0) {
      of_zeros_ |= term.marks;
    } else if (4 * size >= largest) {
      large_ = {Enclosure::of(std::max(size, largest)),
                term.marks | (size > 4 * largest ? 0 : large_.marks)};
    }
  }
  Marks of(const Enclosure& total) const;

 private:
  /// The largest term, with the marks of all that are near it in size.
  MarkedValue large_;
  /// A zero would tell if it were anything else.
  Marks of_zeros_ = 0;
};

}  // namespace tilewright
