// What a sum may come to, in any order and in any precision that its program allows.
#pragma once

#include <cstdint>
#include <limits>

#include "search/check/enclosure.h"

namespace tilewright {

/// What a sum of floats may pass through on its way to f32.
struct Accumulators {
  /// A tensor core may add any number of products in order. Other sums are cut into runs.
  bool of_products = false;
  bool f16 = false;
  /// How many terms a tensor core's accumulator for 8-bit floats may take in a row.
  double fp8_terms = 0;
};

/// Adds floats in f64, and keeps what bounds the error of every other way to add them.
class Summation {
 public:
  /// `magnitude` is at least the term's. A tensor core aligns products by their factors' exponents,
  /// so it is more where a factor is subnormal.
  void add(const Enclosure& term, double magnitude);

  /// A point if the terms are multiples of a power of two, and so small that no order can round.
  Enclosure total(const Accumulators& narrow) const;
  /// What no partial sum exceeds, unless the order is chosen against the data.
  double reach(double deviations) const;

 private:
  /// The error of an accumulator that takes `run` terms in a row, and may lose `unit` of its value
  /// at each. Tensor cores truncate, so the losses need not cancel.
  /// No more than `in_order` of them all go one way.
  double error(double unit, double run, double in_order) const;

  Enclosure sum_;
  /// Of the terms that are not zero.
  double count_ = 0;
  double magnitudes_ = 0;
  double squares_ = 0;
  double largest_ = 0;
  /// The largest partial sum in the program's own order.
  double peak_ = 0;
  /// The largest power of two that divides every term. Zero unless all are points.
  double grain_ = std::numeric_limits<double>::infinity();
  bool has_negative_ = false;
  bool has_positive_ = false;
};

}  // namespace tilewright
