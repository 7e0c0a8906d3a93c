#include "search/evolve/default_schedule.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "search/evolve/evolution.h"
#include "search/space/groups.h"
#include "search/space/mutators.h"

namespace tilewright {
namespace {

constexpr int64_t kChildrenOfTopPick = 300;
constexpr int64_t kChildrenAfterFailure = 16;
constexpr int kFailuresIgnored = 3;
constexpr int kBuildsTried = 100;
constexpr int kPointsSampled = 2000;

const Individual* take_top_pick(Evolution& evolution, Random& random) {
  evolution.climb_each_branch();
  evolution.breed({}, kChildrenOfTopPick, random);
  return evolution.take_best({}, random);
}

/// With nothing to compute, there is nothing to decide.
Candidate plain_candidate(const DesignSpace& space) {
  return rebuild(space, state_of(reference_schedule(space.workload, space.target)).trace);
}

struct BuiltPoint {
  Decisions decisions;
  Candidate candidate;
};

BuiltPoint build_top_pick(const DesignSpace& space) {
  Rejections rejections;
  Evolution evolution(space, rejections);
  Random random(0);
  LearnedModel model;
  const Individual* individual = take_top_pick(evolution, random);
  for (int builds = 0; individual != nullptr && builds < kBuildsTried; ++builds) {
    if (auto built = try_build(space, individual->decisions, rejections)) {
      return {individual->decisions, std::move(*built)};
    }
    model.learn_failure(individual->features);
    // A first failure is likely a detail of that point. Only after several does the ranking avoid
    // similar points.
    const Ranking ranking = builds < kFailuresIgnored ? Ranking{} : model.draw(0, random);
    evolution.breed(ranking, kChildrenAfterFailure, random);
    individual = evolution.take_best(ranking, random);
  }
  refuse_as_nothing_valid(space, rejections.counted());
}

BuiltPoint build_random_point(const DesignSpace& space, Random& random) {
  Rejections rejections;
  DecisionTree tree;
  int builds = 0;
  for (int i = 0; i < kPointsSampled && builds < kBuildsTried && !tree.exhausted(); ++i) {
    const Derivation derived = derive(space, tree.unvisited(random), rejections);
    tree.insert(derived.path, std::nullopt);
    if (!derived.estimate) continue;
    ++builds;
    Decisions decisions = decisions_of(derived.path);
    if (auto built = try_build(space, decisions, rejections)) {
      return {std::move(decisions), std::move(*built)};
    }
  }
  refuse_as_nothing_valid(space, rejections.counted());
}

/// Finds a point that builds for each kind of group alone, and then builds them together.
Candidate build_by_groups(const DesignSpace& space,
                          const std::function<BuiltPoint(const DesignSpace&)>& build) {
  if (is_empty(impl_of(space.workload).program)) return plain_candidate(space);
  const std::vector<GroupKind> kinds = group_kinds(space);
  if (is_undivided(kinds)) return build(kinds.front().space).candidate;
  Decisions decisions;
  for (const GroupKind& kind : kinds) {
    std::ranges::move(build(kind.space).decisions, std::back_inserter(decisions));
  }
  Rejections rejections;
  if (auto built = try_build(space, decisions, rejections)) return std::move(*built);
  refuse_as_nothing_valid(space, rejections.counted());
}

}  // namespace

std::optional<Decisions> top_pick(const DesignSpace& space) {
  Decisions decisions;
  for (const GroupKind& kind : group_kinds(space)) {
    Rejections rejections;
    Evolution evolution(kind.space, rejections);
    Random random(0);
    const Individual* individual = take_top_pick(evolution, random);
    if (individual == nullptr) return std::nullopt;
    std::ranges::copy(individual->decisions, std::back_inserter(decisions));
  }
  return decisions;
}

double rough_seconds(const DesignSpace& space) {
  if (is_empty(impl_of(space.workload).program)) return 0;
  double microseconds = 0;
  for (const auto& [own, starts] : group_kinds(space)) {
    Rejections rejections;
    Evolution evolution(own, rejections);
    for (const std::string& branch : branches_of(own)) evolution.enter(branch);
    const Individual* best = evolution.best({});
    if (best == nullptr) return 0;
    microseconds += std::exp(best->features.log_microseconds) * static_cast<double>(starts.size());
  }
  return microseconds / 1e6;
}

Decisions default_decisions(const DesignSpace& group) { return build_top_pick(group).decisions; }

Candidate default_candidate(const DesignSpace& space) {
  return build_by_groups(space, build_top_pick);
}

Candidate sample_candidate(const DesignSpace& space, std::uint64_t seed) {
  Random random(seed);
  return build_by_groups(
      space, [&](const DesignSpace& group) { return build_random_point(group, random); });
}

}  // namespace tilewright
