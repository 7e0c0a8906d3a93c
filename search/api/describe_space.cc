#include "search/api/describe_space.h"

#include <algorithm>
#include <map>

#include "ir/tree.h"
#include "rules/rules.h"
#include "search/evolve/builder_pool.h"
#include "search/space/decision_tree.h"
#include "search/space/groups.h"
#include "search/space/mutators.h"
#include "support/parallel.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// In all, and at the least in each branch.
constexpr int64_t kPointsVisited = 400;
constexpr int64_t kPointsVisitedInBranch = 150;

void note_options(std::vector<SpaceDescription::Question>& questions, const Path& path) {
  auto place = questions.begin();
  for (const Choice& choice : path) {
    auto known = std::ranges::find(questions, choice.name, &SpaceDescription::Question::name);
    if (known == questions.end()) known = questions.insert(place, {choice.name});
    for (const std::string& option : choice.options) {
      if (std::ranges::count(known->options, option) == 0) known->options.push_back(option);
    }
    place = known + 1;
  }
}

SpaceDescription::Branch describe_branch(const DesignSpace& space, const std::string& name,
                                         int64_t points) {
  SpaceDescription::Branch found{.name = name, .group = space.group};
  Rejections rejections;
  DecisionTree tree;
  Random random(0);
  const Chooser into_branch = keeping(entering(name));
  // Knuth's estimate: a random path stands for as many as the product of its forks' widths.
  double paths_stood_for = 0;
  int64_t valid = 0;
  for (; found.points_visited < points && !tree.exhausted(); ++found.points_visited) {
    const Chooser chooser = found.points_visited == 0 ? keeping({}) : tree.unvisited(random);
    const auto within_branch = [&](std::string_view decision,
                                   std::span<const std::string> options) {
      return (is_branch_decision(decision) ? into_branch : chooser)(decision, options);
    };
    Derivation derived = derive(space, within_branch, rejections);
    if (const auto fork = fork_of(derived.path); fork != derived.path.end()) {
      found.decision = fork->name;
      derived.path.erase(fork);
    }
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
  if (!found.exact)
    found.size = std::max(found.size, paths_stood_for / static_cast<double>(points));
  found.rejections = rejections.counted();
  return found;
}

std::vector<std::string> unmatched_groups(const DesignSpace& space) {
  Schedule schedule = make_schedule(space.workload, space.target);
  apply_rules(schedule, {auto_inline});
  const Program& program = state_of(schedule).program;
  const std::vector<Tiling> tilings = tilings_for(space.target, space.families);
  std::vector<std::string> lines;
  for (const BlockSite& block : blocks_of(program)) {
    for (const std::string& reason : why_not_tiled(program, *block, tilings)) {
      lines.push_back(fmt::format("block {}, {}", block->name, reason));
    }
  }
  return lines;
}

std::string size_text(long double size, bool exact) {
  return exact ? fmt::format("{}", size) : fmt::format("about {:.2g}", size);
}

std::string branch_text(const SpaceDescription::Branch& branch) {
  std::string text;
  if (!branch.name.empty()) {
    text = fmt::format("{}={}: {} schedules\n", branch.decision, branch.name,
                       size_text(branch.size, branch.exact));
  }
  const std::string_view indent = branch.name.empty() ? "" : "  ";
  size_t width = 0;
  for (const auto& question : branch.decisions) width = std::max(width, question.name.size());
  for (const auto& [name, options] : branch.decisions) {
    text += fmt::format("{}{:<{}}  {}\n", indent, name, width, join(options, " | "));
  }
  if (!branch.rejections.empty()) {
    text += fmt::format("{}dropped, of the {} that were tried:{}\n", indent, branch.points_visited,
                        to_string(branch.rejections));
  }
  return text;
}

}  // namespace

SpaceDescription describe_space(const DesignSpace& space) {
  SpaceDescription found;
  for (const GroupKind& kind : group_kinds(space)) {
    const std::vector<std::string> names = branches_of(kind.space);
    const int64_t points = std::max(kPointsVisitedInBranch, kPointsVisited / std::ssize(names));
    const size_t first = found.branches.size();
    found.branches.resize(first + names.size());
    in_parallel(names.size(), compile_threads(), [&](size_t i) {
      found.branches[first + i] = describe_branch(kind.space, names[i], points);
    });
    std::ranges::move(unmatched_groups(kind.space), std::back_inserter(found.unmatched));
  }
  std::ranges::move(missed_fusions(space), std::back_inserter(found.unmatched));
  return found;
}

std::string to_string(const SpaceDescription& description) {
  std::string text;
  std::map<std::string, double> group_sizes;
  for (const SpaceDescription::Branch& branch : description.branches) {
    text += branch_text(branch);
    group_sizes[branch.group] += branch.size;
  }
  long double size = 1;
  for (const auto& [group, own] : group_sizes) size *= own;
  if (!description.unmatched.empty()) {
    text += fmt::format("did not match:\n  {}\n", join(description.unmatched, "\n  "));
  }
  const bool exact = std::ranges::all_of(description.branches, &SpaceDescription::Branch::exact);
  return fmt::format("{}schedules: {}\n", text, size_text(size, exact));
}

}  // namespace tilewright
