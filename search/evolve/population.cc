#include "search/evolve/population.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "search/evolve/default_schedule.h"
#include "search/space/mutators.h"
#include "support/deadline.h"

namespace tilewright {
namespace {

size_t draw_by_weight(const std::vector<double>& weights, Random& random) {
  double left = random.uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t i = 0; i + 1 < weights.size(); ++i) {
    left -= weights[i];
    if (left < 0) return i;
  }
  return weights.size() - 1;
}

}  // namespace

Population::Population(const DesignSpace& space, Rejections& rejections) {
  std::vector<GroupKind> kinds = group_kinds(space);
  is_undivided_ = is_undivided(kinds);
  for (GroupKind& kind : kinds) groups_.emplace_back(std::move(kind), rejections);
}

const Individual* Population::visit(const Decisions& decisions) {
  const Chooser chooser = keeping(decisions);
  Parts parts;
  for (Group& group : groups_) {
    if (parts.emplace_back(group.evolution.visit(chooser)) == nullptr) return nullptr;
  }
  return individual_of(parts);
}

const Individual* Population::default_individual() {
  if (is_undivided_) {
    const std::optional<Decisions> decisions = top_pick(groups_.front().kind.space);
    return decisions ? visit(*decisions) : nullptr;
  }
  Parts parts;
  parts.reserve(groups_.size());
  for (Group& group : groups_) parts.push_back(default_part(group));
  return individual_of(parts);
}

const Individual* Population::default_part(Group& group) {
  std::unique_lock finding(group.finding, std::defer_lock);
  while (!finding.try_lock_for(kDeadlineInterval)) check_deadline();
  if (group.by_default != nullptr) return group.by_default;
  // It is built alone first, since a part that failed would fail every individual that has it.
  const Individual* part = group.evolution.visit(keeping(default_decisions(group.kind.space)));
  ensure(part != nullptr, "a point that builds is a member");
  group.evolution.take(*part);
  const std::scoped_lock lock(mutex_);
  group.built.emplace(part->number, part);
  return group.by_default = part;
}

const Individual* Population::best_built(const Group& group, const Ranking& ranking) const {
  const std::scoped_lock lock(mutex_);
  if (group.built.empty()) return nullptr;
  return std::ranges::min(std::views::values(group.built), {},
                          [&](const Individual* part) { return ranking.cost(part->features); });
}

bool Population::take(const Individual& individual) {
  if (is_undivided_) return groups_.front().evolution.take(individual);
  const std::scoped_lock lock(mutex_);
  const Parts& parts = *parts_[individual.number];
  for (size_t i = 0; i < groups_.size(); ++i) groups_[i].evolution.take(*parts[i]);
  return taken_.insert(&individual).second;
}

void Population::enter(const std::string& branch) {
  for (Group& group : groups_) group.evolution.enter(branch);
}

const Individual* Population::vary_one_group(const Step& step, const Ranking& ranking,
                                             Random& random) {
  if (is_undivided_) return step(groups_.front().evolution);
  Parts parts(groups_.size());
  std::vector<double> times(groups_.size());
  // Threads that start at different groups share the work of finding their defaults.
  const size_t start = random.below(std::ssize(groups_));
  for (size_t i = 0; i < groups_.size(); ++i) {
    const size_t position = (start + i) % groups_.size();
    const Individual* built = best_built(groups_[position], ranking);
    parts[position] = built != nullptr ? built : default_part(groups_[position]);
    times[position] = microseconds_of(position, *parts[position]);
  }
  const size_t drawn = draw_by_weight(times, random);
  for (size_t i = 0; i < groups_.size(); ++i) {
    const size_t position = (drawn + i) % groups_.size();
    const Individual* part = step(groups_[position].evolution);
    if (part == nullptr) continue;
    parts[position] = part;
    const Individual* individual = individual_of(parts);
    take(*individual);
    return individual;
  }
  return nullptr;
}

const Individual* Population::take_known(const Ranking& ranking, Random& random) {
  const Step take_best = [&](Evolution& evolution) {
    evolution.visit(keeping({}));
    return evolution.take_best(ranking, random);
  };
  if (is_undivided_) return take_best(groups_.front().evolution);
  Parts parts;
  for (Group& group : groups_) {
    const Individual* built = best_built(group, ranking);
    parts.push_back(built != nullptr ? built : take_best(group.evolution));
    if (parts.back() == nullptr) return nullptr;
  }
  const Individual* individual = individual_of(parts);
  return take(*individual) ? individual : vary_one_group(take_best, ranking, random);
}

void Population::note_built(const Individual& individual) {
  if (is_undivided_) return;
  const std::scoped_lock lock(mutex_);
  const Parts& parts = *parts_[individual.number];
  for (size_t i = 0; i < groups_.size(); ++i) groups_[i].built.emplace(parts[i]->number, parts[i]);
}

double Population::promise(const Ranking& ranking) const {
  if (is_undivided_) return groups_.front().evolution.promise(ranking);
  double total = 0;
  double gain = 0;
  for (size_t i = 0; i < groups_.size(); ++i) {
    const Individual* best = groups_[i].evolution.best(ranking);
    if (best == nullptr) continue;
    total += microseconds_of(i, *best);
    gain += microseconds_of(i, *best) * std::clamp(groups_[i].evolution.promise(ranking), 0.0, 1.0);
  }
  return total > 0 ? gain / total : 0;
}

int64_t Population::size() const {
  int64_t individuals = 0;
  for (const Group& group : groups_) individuals += group.evolution.size();
  return individuals;
}

const Individual* Population::individual_of(const Parts& parts) {
  if (is_undivided_) return parts.front();
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = individuals_.try_emplace(parts);
  Individual& individual = entry->second;
  if (!is_new) return &individual;
  std::vector<GroupFeatures> features;
  for (size_t i = 0; i < groups_.size(); ++i) {
    std::ranges::copy(parts[i]->decisions, std::back_inserter(individual.decisions));
    features.push_back({&parts[i]->features, groups_[i].kind.starts.size()});
  }
  individual.features = features_of_groups(features);
  individual.number = parts_.size();
  parts_.push_back(&entry->first);
  return &individual;
}

double Population::microseconds_of(size_t group, const Individual& part) const {
  return std::exp(part.features.log_microseconds) *
         static_cast<double>(groups_[group].kind.starts.size());
}

}  // namespace tilewright
