#include "search/evolve/learned_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "support/text.h"

namespace tilewright {
namespace {

// How far each kind of feature is expected to move the logarithm of a time.
constexpr float kAnalyticalScale = 0.05F;
constexpr float kDecisionScale = 0.04F;
constexpr float kPairScale = 0.012F;
constexpr float kBiasScale = 1;
// The analytical model may be far off for a whole branch, or at some sizes.
constexpr float kBranchScale = 0.15F;
constexpr float kSizeGroupScale = 0.3F;
// Trials that are close in time share a feature that takes the blame for the card's drift: the
// error of the drift reference, and all of the drift in stored times.
constexpr float kDriftScale = 0.02F;
constexpr int64_t kTrialsPerDriftStep = 10;

// A slow candidate is trusted less than a fast one, so that the fit is best where the winner is.
constexpr double kTimingNoise = 0.02;
constexpr double kNoisePerLogSlowdown = 0.15;
constexpr double kNoiseOfOtherSizes = 0.05;
constexpr double kRiskNoise = 0.05;

constexpr double kWeightOfLesserSizes = 2.0 / 3;
/// More than the logarithm of any ratio of times.
constexpr double kCostOfOtherBranch = 100;

// The slots, in order: the bias, the drift steps, the analytical model's features, then hashed
// decisions.
constexpr std::uint32_t kBiasSlot = 0;
constexpr std::uint32_t kFirstDriftSlot = 1;
constexpr std::uint32_t kFirstAnalyticalSlot = 64;
constexpr std::uint32_t kFirstHashedSlot = 256;

std::uint32_t hashed_slot(std::uint64_t hash) {
  return kFirstHashedSlot + (Random(hash).next() % (kRegressionSlots - kFirstHashedSlot));
}

std::uint32_t drift_slot(int64_t serial) {
  return kFirstDriftSlot +
         ((serial / kTrialsPerDriftStep) % (kFirstAnalyticalSlot - kFirstDriftSlot));
}

}  // namespace

Features features_of(const Estimate& estimate, const Decisions& decisions) {
  ensure(estimate.features.size() <= kFirstHashedSlot - kFirstAnalyticalSlot,
         "each feature of the analytical model has a slot");
  constexpr double kLeastMicroseconds = 1e-3;
  Features features{std::log(std::max(kLeastMicroseconds, estimate.seconds * 1e6))};
  std::uint32_t slot = kFirstAnalyticalSlot;
  for (const Feature& feature : estimate.features) {
    const double value = std::isfinite(feature.value) ? feature.value : 0;
    features.sparse.push_back({slot++, kAnalyticalScale * static_cast<float>(value)});
  }
  std::vector<std::uint64_t> earlier;
  for (const Decision& decision : decisions) {
    // What is learned of one group carries over to the others, which can still differ from it.
    const std::string name(without_group(decision.name));
    const std::uint64_t hash = stable_hash(name + "=" + decision.choice);
    if (name != decision.name) {
      features.sparse.push_back(
          {hashed_slot(stable_hash(decision.name + "=" + decision.choice)), kDecisionScale});
    }
    // A program's later sums of products have the same decision, with a number.
    const bool forks = is_branch_decision(name.substr(0, name.find('#')));
    features.sparse.push_back({hashed_slot(hash), forks ? kBranchScale : kDecisionScale});
    if (is_branch_decision(decision.name)) features.branch = decision.choice;
    for (const std::uint64_t other : earlier) {
      features.sparse.push_back({hashed_slot(hash + (3 * other)), kPairScale});
    }
    earlier.push_back(hash);
  }
  return features;
}

Features features_of_groups(std::span<const GroupFeatures> groups) {
  const auto microseconds = [](const GroupFeatures& group) {
    return static_cast<double>(group.count) * std::exp(group.features->log_microseconds);
  };
  double total = 0;
  for (const GroupFeatures& group : groups) total += microseconds(group);
  Features whole{.log_microseconds = std::log(total),
                 .branch = std::ranges::max(groups, {}, microseconds).features->branch};
  std::map<std::uint32_t, double> features;
  for (const GroupFeatures& group : groups) {
    const double share = microseconds(group) / total;
    whole.log_share_below += share * group.features->log_share_below;
    for (const auto& [slot, value] : group.features->sparse) features[slot] += share * value;
  }
  for (const auto& [slot, value] : features)
    whole.sparse.push_back({slot, static_cast<float>(value)});
  return whole;
}

double Ranking::cost(const Features& features) const {
  double cost = features.log_microseconds;
  if (is_broad) cost += kWeightOfLesserSizes * features.log_share_below;
  if (favoured && features.branch != *favoured) cost += kCostOfOtherBranch;
  if (!residual.empty()) cost += dot(residual, features.sparse);
  if (!risk.empty()) {
    // A chance of failure below a half costs nothing, since the fastest kernels are neighbours of
    // those that exceed a limit.
    const double excess = std::max(0.0, (2 * dot(risk, features.sparse)) - 1);
    cost += excess * excess;
  }
  return cost;
}

void LearnedModel::learn_time(const Features& features, double microseconds) {
  if (microseconds > 0) learn(features, std::log(microseconds));
}

void LearnedModel::learn_failure(const Features& features) { learn(features, std::nullopt); }

void LearnedModel::learn(const Features& features, std::optional<double> log_microseconds) {
  const std::scoped_lock lock(mutex_);
  observations_.push_back({features, log_microseconds,
                           observations_.empty() ? 0 : observations_.back().serial + 1,
                           size_group_});
  if (observations_.size() > kObservationsKept) observations_.pop_front();
  fit_ = nullptr;
}

void LearnedModel::turn_to_other_sizes() {
  const std::scoped_lock lock(mutex_);
  ++size_group_;
  fit_ = nullptr;
}

int64_t LearnedModel::times_in(std::string_view branch) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(observations_, [&](const Observation& observation) {
    return observation.log_microseconds && observation.features.branch == branch;
  });
}

std::shared_ptr<const LearnedModel::Fit> LearnedModel::fit() {
  const std::scoped_lock lock(mutex_);
  if (fit_) return fit_;
  std::vector<double> best(size_group_ + 1, std::numeric_limits<double>::infinity());
  for (const Observation& observation : observations_) {
    best[observation.size_group] =
        std::min(best[observation.size_group],
                 observation.log_microseconds.value_or(best[observation.size_group]));
  }

  std::vector<Sample> times;
  std::vector<Sample> failures;
  for (const auto& [features, measured, serial, size_group] : observations_) {
    failures.push_back({features.sparse, measured ? 0.0 : 1.0, kRiskNoise});
    if (!measured) continue;
    times.push_back({features.sparse, *measured - features.log_microseconds,
                     kTimingNoise + (kNoisePerLogSlowdown * (*measured - best[size_group])) +
                         (size_group == size_group_ ? 0 : kNoiseOfOtherSizes)});
    times.back().features.push_back({kBiasSlot, kBiasScale});
    if (size_group != size_group_)
      times.back().features.push_back({hashed_slot(size_group), kSizeGroupScale});
    times.back().features.push_back({drift_slot(serial), kDriftScale});
  }
  std::optional<Posterior> risk;
  if (times.size() < observations_.size()) risk.emplace(std::move(failures));
  fit_ = std::make_shared<const Fit>(Fit{Posterior(std::move(times)), std::move(risk)});
  return fit_;
}

Ranking LearnedModel::draw(double exploration, Random& random) {
  const std::shared_ptr<const Fit> fitted = fit();
  return {fitted->residual.draw(exploration, random),
          fitted->risk ? fitted->risk->draw(0, random) : Weights{}};
}

}  // namespace tilewright
