#include "search/cost_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "support/text.h"

namespace tilewright {
namespace {

// How far each kind of feature is expected to move the logarithm of a time.
constexpr float kPhysicsScale = 0.05F;
constexpr float kDecisionScale = 0.04F;
constexpr float kPairScale = 0.012F;
constexpr float kBiasScale = 1;
// The physics may be far off for a whole branch, or at some sizes.
constexpr float kBranchScale = 0.15F;
constexpr float kEraScale = 0.3F;
// Trials that are close in time share a feature that takes the blame for the card's drift: the
// error of a yardstick, and all of the drift in stored times.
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

// The slots, in order: the bias, the drift steps, the physics' features, then hashed decisions.
constexpr std::uint32_t kBiasSlot = 0;
constexpr std::uint32_t kFirstDriftSlot = 1;
constexpr std::uint32_t kFirstPhysicsSlot = 64;
constexpr std::uint32_t kFirstHashedSlot = 256;

std::uint32_t hashed_slot(std::uint64_t hash) {
  return kFirstHashedSlot + (Random(hash).next() % (kRegressionSlots - kFirstHashedSlot));
}

std::uint32_t drift_slot(int64_t serial) {
  return kFirstDriftSlot + ((serial / kTrialsPerDriftStep) % (kFirstPhysicsSlot - kFirstDriftSlot));
}

}  // namespace

Traits traits_of(const Estimate& estimate, const Decisions& decisions) {
  ensure(estimate.features.size() <= kFirstHashedSlot - kFirstPhysicsSlot,
         "each feature of the physics has a slot");
  constexpr double kLeastMicroseconds = 1e-3;
  Traits traits{std::log(std::max(kLeastMicroseconds, estimate.seconds * 1e6))};
  std::uint32_t slot = kFirstPhysicsSlot;
  for (const Feature& feature : estimate.features) {
    const double value = std::isfinite(feature.value) ? feature.value : 0;
    traits.features.push_back({slot++, kPhysicsScale * static_cast<float>(value)});
  }
  std::vector<std::uint64_t> earlier;
  for (const Decision& decision : decisions) {
    // What is learned of one group carries over to the others, which can still differ from it.
    const std::string name(without_group(decision.name));
    const std::uint64_t hash = stable_hash(name + "=" + decision.choice);
    if (name != decision.name) {
      traits.features.push_back(
          {hashed_slot(stable_hash(decision.name + "=" + decision.choice)), kDecisionScale});
    }
    // A program's later sums of products have the same decision, with a number.
    const bool forks = is_branch_decision(name.substr(0, name.find('#')));
    traits.features.push_back({hashed_slot(hash), forks ? kBranchScale : kDecisionScale});
    if (is_branch_decision(decision.name)) traits.branch = decision.choice;
    for (const std::uint64_t other : earlier) {
      traits.features.push_back({hashed_slot(hash + (3 * other)), kPairScale});
    }
    earlier.push_back(hash);
  }
  return traits;
}

Traits traits_of_groups(std::span<const GroupTraits> groups) {
  const auto microseconds = [](const GroupTraits& group) {
    return static_cast<double>(group.count) * std::exp(group.traits->log_microseconds);
  };
  double total = 0;
  for (const GroupTraits& group : groups) total += microseconds(group);
  Traits whole{.log_microseconds = std::log(total),
               .branch = std::ranges::max(groups, {}, microseconds).traits->branch};
  std::map<std::uint32_t, double> features;
  for (const GroupTraits& group : groups) {
    const double share = microseconds(group) / total;
    whole.log_share_below += share * group.traits->log_share_below;
    for (const auto& [slot, value] : group.traits->features) features[slot] += share * value;
  }
  for (const auto& [slot, value] : features)
    whole.features.push_back({slot, static_cast<float>(value)});
  return whole;
}

double Ranking::cost(const Traits& traits) const {
  double cost = traits.log_microseconds;
  if (is_broad) cost += kWeightOfLesserSizes * traits.log_share_below;
  if (favoured && traits.branch != *favoured) cost += kCostOfOtherBranch;
  if (!residual.empty()) cost += dot(residual, traits.features);
  if (!risk.empty()) {
    // Nothing up to even odds: the fastest kernels lie right beside those that do not fit.
    const double excess = std::max(0.0, (2 * dot(risk, traits.features)) - 1);
    cost += excess * excess;
  }
  return cost;
}

void CostModel::learn_time(const Traits& traits, double microseconds) {
  if (microseconds > 0) learn(traits, std::log(microseconds));
}

void CostModel::learn_failure(const Traits& traits) { learn(traits, std::nullopt); }

void CostModel::learn(const Traits& traits, std::optional<double> log_microseconds) {
  const std::scoped_lock lock(mutex_);
  lessons_.push_back(
      {traits, log_microseconds, lessons_.empty() ? 0 : lessons_.back().serial + 1, era_});
  if (lessons_.size() > kLessonsKept) lessons_.pop_front();
  fit_ = nullptr;
}

void CostModel::turn_to_other_sizes() {
  const std::scoped_lock lock(mutex_);
  ++era_;
  fit_ = nullptr;
}

int64_t CostModel::times_in(std::string_view branch) {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count_if(lessons_, [&](const Lesson& lesson) {
    return lesson.log_microseconds && lesson.traits.branch == branch;
  });
}

std::shared_ptr<const CostModel::Fit> CostModel::fit() {
  const std::scoped_lock lock(mutex_);
  if (fit_) return fit_;
  std::vector<double> best(era_ + 1, std::numeric_limits<double>::infinity());
  for (const Lesson& lesson : lessons_) {
    best[lesson.era] =
        std::min(best[lesson.era], lesson.log_microseconds.value_or(best[lesson.era]));
  }

  std::vector<Sample> times;
  std::vector<Sample> failures;
  for (const auto& [traits, measured, serial, era] : lessons_) {
    failures.push_back({traits.features, measured ? 0.0 : 1.0, kRiskNoise});
    if (!measured) continue;
    times.push_back({traits.features, *measured - traits.log_microseconds,
                     kTimingNoise + (kNoisePerLogSlowdown * (*measured - best[era])) +
                         (era == era_ ? 0 : kNoiseOfOtherSizes)});
    times.back().features.push_back({kBiasSlot, kBiasScale});
    if (era != era_) times.back().features.push_back({hashed_slot(era), kEraScale});
    times.back().features.push_back({drift_slot(serial), kDriftScale});
  }
  std::optional<Posterior> risk;
  if (times.size() < lessons_.size()) risk.emplace(std::move(failures));
  fit_ = std::make_shared<const Fit>(Fit{Posterior(std::move(times)), std::move(risk)});
  return fit_;
}

Ranking CostModel::draw(double boldness, Random& random) {
  const std::shared_ptr<const Fit> fitted = fit();
  return {fitted->residual.draw(boldness, random),
          fitted->risk ? fitted->risk->draw(0, random) : Weights{}};
}

}  // namespace tilewright
