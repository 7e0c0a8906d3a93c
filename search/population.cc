#include "search/population.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "search/mutators.h"
#include "search/unmeasured.h"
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

const Member* Population::visit(const Decisions& decisions) {
  const Chooser chooser = keeping(decisions);
  Parts parts;
  for (Group& group : groups_) {
    if (parts.emplace_back(group.evolution.visit(chooser)) == nullptr) return nullptr;
  }
  return member_of(parts);
}

const Member* Population::default_member() {
  if (is_undivided_) {
    const std::optional<Decisions> decisions = top_pick(groups_.front().kind.space);
    return decisions ? visit(*decisions) : nullptr;
  }
  Parts parts;
  parts.reserve(groups_.size());
  for (Group& group : groups_) parts.push_back(default_part(group));
  return member_of(parts);
}

const Member* Population::default_part(Group& group) {
  std::unique_lock finding(group.finding, std::defer_lock);
  while (!finding.try_lock_for(kDeadlineInterval)) check_deadline();
  if (group.by_default != nullptr) return group.by_default;
  // It is built alone first, since a part that failed would fail every member that has it.
  const Member* part = group.evolution.visit(keeping(default_decisions(group.kind.space)));
  ensure(part != nullptr, "a point that builds is a member");
  group.evolution.take(*part);
  const std::scoped_lock lock(mutex_);
  group.built.emplace(part->number, part);
  return group.by_default = part;
}

const Member* Population::best_built(const Group& group, const Ranking& ranking) const {
  const std::scoped_lock lock(mutex_);
  if (group.built.empty()) return nullptr;
  return std::ranges::min(std::views::values(group.built), {},
                          [&](const Member* part) { return ranking.cost(part->traits); });
}

bool Population::take(const Member& member) {
  if (is_undivided_) return groups_.front().evolution.take(member);
  const std::scoped_lock lock(mutex_);
  const Parts& parts = *parts_[member.number];
  for (size_t i = 0; i < groups_.size(); ++i) groups_[i].evolution.take(*parts[i]);
  return taken_.insert(&member).second;
}

void Population::enter(const std::string& branch) {
  for (Group& group : groups_) group.evolution.enter(branch);
}

const Member* Population::vary_one_group(const Step& step, const Ranking& ranking, Random& random) {
  if (is_undivided_) return step(groups_.front().evolution);
  Parts parts(groups_.size());
  std::vector<double> times(groups_.size());
  // Threads that start at different groups share the work of finding their defaults.
  const size_t start = random.below(std::ssize(groups_));
  for (size_t i = 0; i < groups_.size(); ++i) {
    const size_t position = (start + i) % groups_.size();
    const Member* built = best_built(groups_[position], ranking);
    parts[position] = built != nullptr ? built : default_part(groups_[position]);
    times[position] = microseconds_of(position, *parts[position]);
  }
  const size_t drawn = draw_by_weight(times, random);
  for (size_t i = 0; i < groups_.size(); ++i) {
    const size_t position = (drawn + i) % groups_.size();
    const Member* part = step(groups_[position].evolution);
    if (part == nullptr) continue;
    parts[position] = part;
    const Member* member = member_of(parts);
    take(*member);
    return member;
  }
  return nullptr;
}

const Member* Population::take_known(const Ranking& ranking, Random& random) {
  const Step take_best = [&](Evolution& evolution) {
    evolution.visit(keeping({}));
    return evolution.take_best(ranking, random);
  };
  if (is_undivided_) return take_best(groups_.front().evolution);
  Parts parts;
  for (Group& group : groups_) {
    const Member* built = best_built(group, ranking);
    parts.push_back(built != nullptr ? built : take_best(group.evolution));
    if (parts.back() == nullptr) return nullptr;
  }
  const Member* member = member_of(parts);
  return take(*member) ? member : vary_one_group(take_best, ranking, random);
}

void Population::note_built(const Member& member) {
  if (is_undivided_) return;
  const std::scoped_lock lock(mutex_);
  const Parts& parts = *parts_[member.number];
  for (size_t i = 0; i < groups_.size(); ++i) groups_[i].built.emplace(parts[i]->number, parts[i]);
}

double Population::promise(const Ranking& ranking) const {
  if (is_undivided_) return groups_.front().evolution.promise(ranking);
  double total = 0;
  double gain = 0;
  for (size_t i = 0; i < groups_.size(); ++i) {
    const Member* best = groups_[i].evolution.best(ranking);
    if (best == nullptr) continue;
    total += microseconds_of(i, *best);
    gain += microseconds_of(i, *best) * std::clamp(groups_[i].evolution.promise(ranking), 0.0, 1.0);
  }
  return total > 0 ? gain / total : 0;
}

int64_t Population::size() const {
  int64_t members = 0;
  for (const Group& group : groups_) members += group.evolution.size();
  return members;
}

const Member* Population::member_of(const Parts& parts) {
  if (is_undivided_) return parts.front();
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = members_.try_emplace(parts);
  Member& member = entry->second;
  if (!is_new) return &member;
  std::vector<GroupTraits> traits;
  for (size_t i = 0; i < groups_.size(); ++i) {
    std::ranges::copy(parts[i]->decisions, std::back_inserter(member.decisions));
    traits.push_back({&parts[i]->traits, groups_[i].kind.starts.size()});
  }
  member.traits = traits_of_groups(traits);
  member.number = parts_.size();
  parts_.push_back(&entry->first);
  return &member;
}

double Population::microseconds_of(size_t group, const Member& part) const {
  return std::exp(part.traits.log_microseconds) *
         static_cast<double>(groups_[group].kind.starts.size());
}

}  // namespace tilewright
