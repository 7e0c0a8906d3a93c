// Bayesian linear regression for a few hundred samples of thousands of sparse features.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/random.h"

namespace tilewright {

inline constexpr std::uint32_t kRegressionSlots = 1 << 13;

/// A feature that is not zero. Every weight has a standard normal prior, so the size of a value
/// says how much its feature is expected to matter.
struct SlotValue {
  std::uint32_t slot = 0;
  float value = 0;
};
using SparseVector = std::vector<SlotValue>;

/// One for each slot.
using Weights = std::vector<double>;

double dot(const Weights& weights, const SparseVector& features);

struct Sample {
  SparseVector features;
  double value = 0;
  /// The standard deviation of its error. Above zero.
  double noise = 0;
};

/// What the samples say of the weights. It is kept in terms of the samples, being far fewer.
class Posterior {
 public:
  explicit Posterior(std::vector<Sample> samples);

  /// The mean at exploration 0, and a draw from the posterior at 1. The spread grows in proportion.
  Weights draw(double exploration, Random& random) const;

 private:
  std::vector<Sample> samples_;
  /// The Cholesky factor of the samples' covariance, column by column.
  std::vector<double> factor_;
};

}  // namespace tilewright
