// Ways to gather the updates of each element by atomics, in shared or in global memory. All but
// float additions give the same bits in whatever order the threads arrive.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "operators/reduction.h"

namespace tilewright::operators {

/// One update, on its way to the slot that stands for its element.
struct Arrival {
  Expr slot;
  Expr value;
  /// Not negative, and greater for a later update of the same element.
  Expr order;
};

struct Accumulator {
  /// An array with a value for each slot.
  struct Field {
    std::string name;
    DType type{};
    /// Not set if it may start with any contents.
    Expr initial;
  };
  using Round = std::function<void(KernelBuilder&, std::span<const Memory> fields, const Arrival&)>;

  std::vector<Field> fields;
  /// Every update goes through one round before any starts the next.
  std::vector<Round> rounds;
  /// The new element, from the old one and its slot's value in each field.
  std::function<Expr(KernelBuilder&, const Expr& data, std::span<const Expr> held)> result;
  /// Whether the only field, if it starts as the data, ends as the result.
  bool can_be_out = false;

  int64_t slot_bytes() const;
};

/// The last update wins. Its `order` is its position in `updates`, from where it is then fetched.
Accumulator by_last_position(const Memory& updates, DType order);
/// The last update wins, and in a second round stores itself.
Accumulator by_last_value(DType element, DType order);

/// Whether integer atomics carry out this reduction exactly: add on integers, and any min or max.
bool has_exact_atomics(const Reduction& reduction);
Accumulator by_exact_atomics(const Reduction& reduction, DType element);
/// By one atomic instruction on the held type. It adds floats in the order of their arrival.
Accumulator by_native_atomics(const Reduction& reduction, DType element);

inline constexpr int64_t kMostFixedPointTerms = 32768;
/// Adds up to `terms` floats in each slot. The first round finds the largest, and the second adds
/// each as two integers in units that suit it. That keeps at least 30 bits below the largest's top.
Accumulator by_fixed_point(const Reduction& reduction, int64_t terms);

}  // namespace tilewright::operators
