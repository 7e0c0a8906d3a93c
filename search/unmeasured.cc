#include "search/unmeasured.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/workload.h"
#include "search/evolution.h"
#include "search/mutators.h"
#include "search/program_facts.h"

namespace tilewright {
namespace {

constexpr int64_t kChildrenOfTopPick = 300;
constexpr int64_t kChildrenAfterFailure = 16;
constexpr int kFailuresIgnored = 3;
constexpr int kBuildsTried = 100;
constexpr int kPointsSampled = 2000;

const Member* take_top_pick(Evolution& evolution, Random& random) {
  evolution.climb_each_branch();
  evolution.breed({}, kChildrenOfTopPick, random);
  return evolution.take_best({}, random);
}

std::optional<Candidate> try_build(const DesignSpace& space, const Decisions& decisions,
                                   Rejections& rejections) {
  std::optional<Candidate> candidate = try_lower(space, decisions, rejections);
  if (candidate && try_compile(space, *candidate, rejections)) return candidate;
  return std::nullopt;
}

/// With nothing to compute, there is nothing to decide.
Candidate plain_candidate(const DesignSpace& space) {
  return rebuild(space, state_of(reference_schedule(space.workload, space.target)).trace);
}

}  // namespace

std::optional<Decisions> top_pick(const DesignSpace& space) {
  Rejections rejections;
  Evolution evolution(space, rejections);
  Random random(0);
  const Member* member = take_top_pick(evolution, random);
  return member == nullptr ? std::nullopt : std::optional(member->decisions);
}

double rough_seconds(const DesignSpace& space) {
  if (is_empty(impl_of(space.workload).program)) return 0;
  Rejections rejections;
  Evolution evolution(space, rejections);
  for (const std::string& branch : branches_of(space)) evolution.enter(branch);
  const Member* best = evolution.best({});
  return best == nullptr ? 0 : std::exp(best->traits.log_microseconds) / 1e6;
}

Candidate default_candidate(const DesignSpace& space) {
  if (is_empty(impl_of(space.workload).program)) return plain_candidate(space);
  Rejections rejections;
  Evolution evolution(space, rejections);
  Random random(0);
  CostModel model;
  const Member* member = take_top_pick(evolution, random);
  for (int builds = 0; member != nullptr && builds < kBuildsTried; ++builds) {
    if (auto built = try_build(space, member->decisions, rejections)) return std::move(*built);
    model.learn_failure(member->traits);
    // A first failure is likely a detail of that point. Only repeated ones are worth fleeing.
    const Ranking ranking = builds < kFailuresIgnored ? Ranking{} : model.draw(0, random);
    evolution.breed(ranking, kChildrenAfterFailure, random);
    member = evolution.take_best(ranking, random);
  }
  refuse_as_nothing_valid(space, rejections.counted());
}

Candidate sample_candidate(const DesignSpace& space, std::uint64_t seed) {
  if (is_empty(impl_of(space.workload).program)) return plain_candidate(space);
  Rejections rejections;
  DecisionTree tree;
  Random random(seed);
  int builds = 0;
  for (int i = 0; i < kPointsSampled && builds < kBuildsTried && !tree.exhausted(); ++i) {
    const Derivation derived = derive(space, tree.unvisited(random), rejections);
    tree.insert(derived.path, std::nullopt);
    if (!derived.estimate) continue;
    ++builds;
    if (auto built = try_build(space, decisions_of(derived.path), rejections)) {
      return std::move(*built);
    }
  }
  refuse_as_nothing_valid(space, rejections.counted());
}

}  // namespace tilewright
