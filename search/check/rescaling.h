// What a sum may come to under `allow rescale`.
//
// A kernel may apply the factors that do not vary along a sum after it, and may take an exponential
// against a running maximum. Either moves the roundings on the way to a scale that the oracle
// cannot know. So it sums the terms without those factors and roundings, and bounds what they add.
#pragma once

#include <optional>
#include <vector>

#include "search/check/statements.h"
#include "search/check/summation.h"

namespace tilewright {

/// A sum's term, taken apart. All its expressions are f32.
struct RescaledTerm {
  /// What is left of it without the factors and the roundings below.
  Expr varying;
  /// Whether `varying` is a product whose second factor holds those that are the same for a run of
  /// terms, and so may be applied after that run.
  bool has_runs = false;
  /// The factors that do not vary along the sum. A divisor is there as its reciprocal.
  std::vector<Expr> factors;

  /// A part of `varying` that is rounded at an unknown scale: to f16, to bf16, or as f32 to TF32.
  struct Rounding {
    Expr value;
    DType type{};
  };
  std::vector<Rounding> roundings;
};

/// Nothing if the program has no such allowance, or if it changes nothing in this statement.
std::optional<RescaledTerm> rescaled_term(const Statements& statements, const Block& block);

/// Whether a program may take an exponential against a running maximum.
bool may_rebase(const Statements& statements);

/// One element of such a sum.
class RescaledSum {
 public:
  /// Where the inputs repeat, one term may come `repeats` times, with the same rounding error.
  explicit RescaledSum(double repeats) : repeats_(repeats) {}

  /// All the factors come before the first term.
  void multiply(const Enclosure& factor);
  /// The share of a term by which one rounding of a part of it may change it, at any scale.
  double rounding_error(DType type, const Enclosure& part) const;
  /// `magnitude` is as for a Summation, and `error` is the sum of the term's rounding errors.
  void add(const Enclosure& term, double magnitude, double error);

  /// Of the factors' product.
  double scale() const { return factor_.magnitude(); }
  Enclosure total(const Accumulators& narrow) const;

 private:
  double repeats_;
  Enclosure factor_ = Enclosure::of(1);
  /// The least and the greatest magnitude of a product of some of the factors.
  double least_scale_ = 1;
  double greatest_scale_ = 1;
  /// The share of a term that the f32 roundings of those products may change.
  double slack_ = 0x1p-22;
  /// The terms without the factors and with them, since accumulators underflow and overflow.
  Summation bare_;
  Summation scaled_;
  Summation errors_;
};

}  // namespace tilewright
