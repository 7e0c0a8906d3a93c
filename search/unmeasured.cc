#include "search/unmeasured.h"

#include <algorithm>
#include <utility>

#include "frontend/workload.h"
#include "search/evolution.h"
#include "search/mutators.h"
#include "search/program_facts.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr int64_t kChildrenOfTopPick = 300;
constexpr int64_t kChildrenAfterFailure = 16;
constexpr int kFailuresIgnored = 3;
constexpr int kBuildsTried = 100;
constexpr int kPointsSampled = 2000;
constexpr int64_t kPointsSurveyed = 400;

const Member* take_top_pick(Evolution& evolution, Random& random) {
  evolution.climb({});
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
  return rebuild(space, reference_schedule(space.workload, space.target).state().trace);
}

void note_options(std::vector<Survey::Question>& questions, const Path& path) {
  auto place = questions.begin();
  for (const Choice& choice : path) {
    auto known = std::ranges::find(questions, choice.name, &Survey::Question::name);
    if (known == questions.end()) known = questions.insert(place, {choice.name});
    for (const std::string& option : choice.options) {
      if (std::ranges::count(known->options, option) == 0) known->options.push_back(option);
    }
    place = known + 1;
  }
}

}  // namespace

std::optional<Decisions> top_pick(const DesignSpace& space) {
  Rejections rejections;
  Evolution evolution(space, rejections);
  Random random(0);
  const Member* member = take_top_pick(evolution, random);
  return member == nullptr ? std::nullopt : std::optional(member->decisions);
}

Candidate default_candidate(const DesignSpace& space) {
  if (is_empty(space.workload.impl().program)) return plain_candidate(space);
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
  if (is_empty(space.workload.impl().program)) return plain_candidate(space);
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

Survey survey(const DesignSpace& space) {
  Survey found;
  Rejections rejections;
  DecisionTree tree;
  Random random(0);
  // Knuth's estimate: a random path stands for as many as the product of its forks' widths.
  double paths_stood_for = 0;
  int64_t valid = 0;
  for (; found.points_visited < kPointsSurveyed && !tree.exhausted(); ++found.points_visited) {
    const Chooser chooser = found.points_visited == 0 ? keeping({}) : tree.unvisited(random);
    const Derivation derived = derive(space, chooser, rejections);
    tree.insert(derived.path, std::nullopt);
    note_options(found.decisions, derived.path);
    if (!derived.estimate) continue;
    double width = 1;
    for (const Choice& choice : derived.path) width *= static_cast<double>(choice.options.size());
    paths_stood_for += width;
    ++valid;
  }
  found.exact = tree.exhausted();
  found.size = static_cast<double>(valid);
  if (!found.exact) found.size = std::max(found.size, paths_stood_for / kPointsSurveyed);
  found.rejections = rejections.counted();
  return found;
}

std::string to_string(const Survey& survey) {
  size_t width = 0;
  for (const auto& question : survey.decisions) width = std::max(width, question.name.size());
  std::string text = join(survey.decisions, "", [&](const Survey::Question& question) {
    return fmt::format("{:<{}}  {}\n", question.name, width, join(question.options, " | "));
  });
  text += survey.exact ? fmt::format("schedules: {}", survey.size)
                       : fmt::format("schedules: about {:.2g}", survey.size);
  if (!survey.rejections.empty()) {
    text += fmt::format("\ndropped, of the {} that were tried:{}", survey.points_visited,
                        to_string(survey.rejections));
  }
  return text + "\n";
}

}  // namespace tilewright
