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
  Picks picks(space, rejections);
  while (std::optional<Decisions> decisions = picks.next()) {
    if (auto built = try_build(space, *decisions, rejections)) {
      return {std::move(*decisions), std::move(*built)};
    }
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

/// The picks for one kind of group.
class GroupPicks {
 public:
  GroupPicks(DesignSpace space, Rejections& rejections)
      : space_(std::move(space)), rejections_(&rejections), evolution_(space_, rejections) {}

  /// Null before the first pick, and after the last.
  const Individual* current() const { return current_; }

  void advance() {
    if (picks_ == 0) {
      evolution_.climb_each_branch();
      evolution_.breed({}, kChildrenOfTopPick, random_);
      current_ = evolution_.take_best({}, random_);
    } else if (current_ != nullptr && picks_ < kBuildsTried) {
      model_.learn_failure(current_->features);
      // A first failure is likely a detail of that point. Only after several does the ranking avoid
      // similar points.
      const Ranking ranking = picks_ <= kFailuresIgnored ? Ranking{} : model_.draw(0, random_);
      evolution_.breed(ranking, kChildrenAfterFailure, random_);
      current_ = evolution_.take_best(ranking, random_);
    } else {
      current_ = nullptr;
    }
    ++picks_;
  }

  /// Advances past the picks that do not build alone. False if there was none.
  bool pass_over_failures() {
    const int before = picks_;
    while (current_ != nullptr && !try_build(space_, current_->decisions, *rejections_)) advance();
    return picks_ != before;
  }

 private:
  DesignSpace space_;
  Rejections* rejections_;
  Evolution evolution_;
  Random random_{0};
  LearnedModel model_;
  const Individual* current_ = nullptr;
  int picks_ = 0;
};

Picks::Picks(const DesignSpace& space, Rejections& rejections) {
  for (GroupKind& kind : group_kinds(space)) {
    groups_.push_back(std::make_unique<GroupPicks>(std::move(kind.space), rejections));
  }
}

Picks::~Picks() = default;

std::optional<Decisions> Picks::next() {
  // Of several groups, those that build alone keep their picks, unless all do.
  bool has_culprit = false;
  if (groups_.size() > 1) {
    for (const auto& group : groups_) has_culprit |= group->pass_over_failures();
  }
  Decisions decisions;
  for (const auto& group : groups_) {
    if (!has_culprit) group->advance();
    if (group->current() == nullptr) return std::nullopt;
    std::ranges::copy(group->current()->decisions, std::back_inserter(decisions));
  }
  return decisions;
}

std::optional<Decisions> top_pick(const DesignSpace& space) {
  Rejections unused;
  return Picks(space, unused).next();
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
