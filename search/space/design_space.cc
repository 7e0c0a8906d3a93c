#include "search/space/design_space.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/ranges.h"
#include "frontend/workload.h"
#include "operators/operator.h"
#include "search/space/groups.h"
#include "search/space/mutators.h"
#include "support/log.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// That of a sum of products, and that of an operator.
constexpr std::array<std::string_view, 2> kBranchDecisions{"group", "strategy"};
constexpr char kAfterGroup = '/';
/// Of a narrowed range's last size.
constexpr std::array kLesserShares{0.7, 0.85};

/// Runs stages of one candidate. Whatever they throw, a bug included, costs only that candidate.
template <typename Stages>
std::optional<std::string> failure_of(Rejections& rejections, const Stages& stages) {
  try {
    stages();
    return std::nullopt;
  } catch (const NoCompiler&) {
    throw;
  } catch (const std::exception& error) {
    rejections.add(error.what());
    return error.what();
  }
}

void log_dropped(const Decisions& decisions, std::string_view reason) {
  log(LogLevel::kDebug, "dropped: {}: {}", to_string(decisions), reason);
}

// These ask the schedule for its workload, since a space may be narrowed after it is made.
void decide_for_operator(Schedule& schedule) {
  if (const auto own = operator_of(schedule.workload())) own->decide(schedule);
}

Estimate built_in_estimate(const Schedule& schedule, std::span<const int64_t> sizes) {
  if (const auto own = operator_of(schedule.workload())) return own->estimate(schedule, sizes);
  return estimate(state_of(schedule).program, state_of(schedule).target, sizes);
}

Schedule run_rules(const DesignSpace& space, const Chooser& chooser) {
  Schedule schedule = make_schedule(
      space.workload, space.target,
      [chooser, group = space.group](std::string_view name, std::span<const std::string> options) {
        return chooser(decision_in_group(group, name), options);
      });
  if (space.decide) space.decide(schedule);
  apply_rules(schedule, space.rules);
  return schedule;
}

Schedule finished_schedule(const DesignSpace& space, const Chooser& chooser) {
  const std::vector<GroupKind> kinds = group_kinds(space);
  std::vector<Trace> traces;
  for (const GroupKind& kind : kinds) {
    Schedule schedule = run_rules(kind.space, chooser);
    for (const Postproc& postproc : space.postprocs) postproc(schedule);
    if (is_undivided(kinds)) return schedule;
    traces.push_back(state_of(schedule).trace);
  }
  return replay(join_traces(kinds, traces), space.workload, space.target);
}

/// Groups run in turn. The features are those of the longest.
Derivation derive_groups(const DesignSpace& space, const Chooser& chooser, Rejections& rejections) {
  Derivation whole;
  Estimate total;
  double longest = 0;
  for (const GroupKind& kind : group_kinds(space)) {
    Derivation part = derive(kind.space, chooser, rejections);
    std::ranges::move(part.path, std::back_inserter(whole.path));
    if (!part.estimate) return whole;
    const double seconds = part.estimate->seconds * static_cast<double>(kind.starts.size());
    total.seconds += seconds;
    if (seconds < longest) continue;
    longest = seconds;
    total.features = std::move(part.estimate->features);
    whole.log_share_below = part.log_share_below;
  }
  whole.estimate = std::move(total);
  return whole;
}

}  // namespace

Decisions decisions_of(const Path& path) {
  return map_to_vector(path, [](const Choice& choice) {
    return Decision{choice.name, choice.options[choice.position]};
  });
}

std::string to_string(const Decisions& decisions) {
  return join(decisions, " ",
              [](const Decision& taken) { return taken.name + "=" + taken.choice; });
}

std::string decision_in_group(std::string_view group, std::string_view name) {
  return group.empty() ? std::string(name) : fmt::format("{}{}{}", group, kAfterGroup, name);
}

std::string_view without_group(std::string_view name) {
  const size_t end = name.find(kAfterGroup);
  return end == std::string_view::npos ? name : name.substr(end + 1);
}

bool is_branch_decision(std::string_view name) {
  return std::ranges::count(kBranchDecisions, without_group(name)) != 0;
}

Decisions entering(const std::string& branch) {
  Decisions decisions;
  for (const std::string_view name : kBranchDecisions)
    decisions.push_back({std::string(name), branch});
  return decisions;
}

Path::const_iterator fork_of(const Path& path) {
  return std::ranges::find_if(path, is_branch_decision, &Choice::name);
}

DesignSpace space_without_rules(const Workload& workload, const Target& target) {
  return {.workload = workload,
          .target = target,
          .lower = make_candidate,
          .compile = [](Candidate& candidate) { compile(candidate); }};
}

DesignSpace design_space(const Workload& workload, const Target& target,
                         const std::vector<std::string>& families, const Extensions& extensions) {
  DesignSpace space = space_without_rules(workload, target);
  space.families = families;
  space.rules = extensions.rules;
  space.decide = decide_for_operator;
  space.estimate = [cost = extensions.cost](const Schedule& schedule,
                                            std::span<const int64_t> sizes) {
    Estimate found = built_in_estimate(schedule, sizes);
    if (cost) found.seconds = cost(found);
    return found;
  };
  space.postprocs = extensions.postprocs;
  // A user's rule or postprocessor may look at any block of the program.
  space.is_divisible = extensions.rules.empty() && extensions.postprocs.empty();
  std::ranges::move(default_rules(target, families), std::back_inserter(space.rules));
  std::ranges::move(default_postprocs(), std::back_inserter(space.postprocs));
  return space;
}

DesignSpace narrowed(DesignSpace space, size_t axis, int64_t last) {
  if (!space.whole) space.whole = space.workload;
  space.workload = up_to(space.workload, axis, last);
  const int64_t first = std::min(ranges_of(space.workload).at(axis).min + 1, last);
  space.lesser_sizes.clear();
  for (const double share : kLesserShares) {
    space.lesser_sizes.emplace_back(largest_sizes(impl_of(space.workload).program)).at(axis) =
        std::max<int64_t>(first, std::llround(share * static_cast<double>(last)));
  }
  return space;
}

std::vector<std::string> missed_fusions(const DesignSpace& space) {
  std::vector<std::string> lines = chains_lacking_rescale(
      space.workload, space.target, chain_tilings_for(space.target, space.families));
  std::ranges::move(scales_lacking_rescale(space.workload, space.target),
                    std::back_inserter(lines));
  return lines;
}

std::vector<std::string> branches_of(const DesignSpace& space) {
  Rejections unused;
  const Path path = derive(space, keeping({}), unused).path;
  const auto fork = fork_of(path);
  return fork == path.end() ? std::vector<std::string>{""} : fork->options;
}

Derivation derive(const DesignSpace& space, const Chooser& chooser, Rejections& rejections) {
  if (space.is_divisible) return derive_groups(space, chooser, rejections);
  Derivation derivation;
  const auto recording = [&](std::string_view name, std::span<const std::string> options) {
    const size_t position = chooser(name, options);
    derivation.path.push_back({std::string(name), {options.begin(), options.end()}, position});
    return position;
  };
  failure_of(rejections, [&] {
    const Schedule schedule = run_rules(space, recording);
    Estimate largest = space.estimate(schedule, largest_sizes(impl_of(space.workload).program));
    for (const std::vector<int64_t>& sizes : space.lesser_sizes) {
      const double share = space.estimate(schedule, sizes).seconds / largest.seconds;
      if (std::isnormal(share))
        derivation.log_share_below += std::log(share) / kLesserShares.size();
    }
    derivation.estimate = std::move(largest);
  });
  return derivation;
}

std::optional<Candidate> try_lower(const DesignSpace& space, const Decisions& decisions,
                                   Rejections& rejections) {
  std::optional<Candidate> candidate;
  const auto failure = failure_of(
      rejections, [&] { candidate = space.lower(finished_schedule(space, keeping(decisions))); });
  if (failure) log_dropped(decisions, *failure);
  return candidate;
}

bool try_compile(const DesignSpace& space, Candidate& candidate, Rejections& rejections) {
  const auto failure = failure_of(rejections, [&] {
    space.compile(candidate);
    refuse_if_slow(candidate.binary);
  });
  if (failure) log_dropped(decisions_of(state_of(candidate.schedule).trace), *failure);
  return !failure;
}

std::optional<Candidate> try_build(const DesignSpace& space, const Decisions& decisions,
                                   Rejections& rejections) {
  std::optional<Candidate> candidate = try_lower(space, decisions, rejections);
  if (candidate && try_compile(space, *candidate, rejections)) return candidate;
  return std::nullopt;
}

Candidate rebuild(const DesignSpace& space, const Trace& trace) {
  Candidate candidate = space.lower(replay(trace, space.workload, space.target));
  space.compile(candidate);
  return candidate;
}

void refuse_as_nothing_valid(const DesignSpace& space, const std::vector<Rejection>& rejections) {
  refuse("found no valid schedule for {}; candidates were dropped because:{}",
         space.target.arch_name(), to_string(rejections));
}

}  // namespace tilewright
