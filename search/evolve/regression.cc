#include "search/evolve/regression.h"

#include <Eigen/Cholesky>
#include <cmath>
#include <numbers>
#include <utility>

namespace tilewright {
namespace {

/// By Box and Muller's method.
double standard_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

void add_scaled(Weights& weights, const SparseVector& features, double scale) {
  for (const SlotValue& feature : features) weights[feature.slot] += scale * feature.value;
}

}  // namespace

double dot(const Weights& weights, const SparseVector& features) {
  double sum = 0;
  for (const SlotValue& feature : features) sum += weights[feature.slot] * feature.value;
  return sum;
}

Posterior::Posterior(std::vector<Sample> samples)
    : samples_(std::move(samples)), factor_(samples_.size() * samples_.size()) {
  const auto count = std::ssize(samples_);
  Eigen::Map<Eigen::MatrixXd> covariance(factor_.data(), count, count);
  Weights dense(kRegressionSlots);
  for (Eigen::Index column = 0; column < count; ++column) {
    const Sample& sample = samples_[column];
    add_scaled(dense, sample.features, 1);
    for (Eigen::Index row = column; row < count; ++row) {
      covariance(row, column) = dot(dense, samples_[row].features);
    }
    covariance(column, column) += sample.noise * sample.noise;
    for (const SlotValue& feature : sample.features) dense[feature.slot] = 0;
  }
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> in_place(covariance);
}

// Matheron's rule: a draw from the prior, corrected by how far it misses each noisy sample, is a
// draw from the posterior.
Weights Posterior::draw(double exploration, Random& random) const {
  Weights weights(kRegressionSlots);
  if (exploration > 0) {
    for (double& weight : weights) weight = exploration * standard_normal(random);
  }
  const auto count = std::ssize(samples_);
  if (count == 0) return weights;

  Eigen::VectorXd miss(count);
  for (Eigen::Index i = 0; i < count; ++i) {
    const Sample& sample = samples_[i];
    miss[i] = sample.value - dot(weights, sample.features) -
              (exploration * sample.noise * standard_normal(random));
  }
  const Eigen::Map<const Eigen::MatrixXd> factor(factor_.data(), count, count);
  factor.triangularView<Eigen::Lower>().solveInPlace(miss);
  factor.transpose().triangularView<Eigen::Upper>().solveInPlace(miss);
  for (Eigen::Index i = 0; i < count; ++i) add_scaled(weights, samples_[i].features, miss[i]);
  return weights;
}

}  // namespace tilewright
