// The design space: every schedule that the rules can make of a workload. It is never written out.
// A point in it is a list of decisions, and is reached by running the rules.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "postprocs/postprocs.h"
#include "rules/rules.h"
#include "schedule/state.h"
#include "search/cost/analytical_model.h"
#include "search/measure/candidate.h"
#include "search/space/rejections.h"

namespace tilewright {

/// A decision, with the options that it had.
struct Choice {
  std::string name;
  std::vector<std::string> options;
  size_t position = 0;
};

/// The choices of one run of the rules, in order. What is offered depends on what came before.
using Path = std::vector<Choice>;
using Decisions = std::vector<Decision>;

Decisions decisions_of(const Path& path);
/// As `name=choice` words.
std::string to_string(const Decisions& decisions);

/// In a program of several groups, a decision's name starts with its group's: `Y/rows`.
std::string decision_in_group(std::string_view group, std::string_view name);
/// The name that the rule gave it.
std::string_view without_group(std::string_view name);

/// Whether it parts a space into branches, whose other decisions have little in common.
bool is_branch_decision(std::string_view name);
/// The decisions that lead into the branch of that name.
Decisions entering(const std::string& branch);
/// Its end, if it takes no such decision.
Path::const_iterator fork_of(const Path& path);

/// The stages between a workload and machine code. Each may reject a candidate by throwing.
struct DesignSpace {
  Workload workload;
  Target target;
  /// If not empty, the families that `rules` may use for a sum of products.
  std::vector<std::string> families;
  std::vector<Rule> rules;
  /// Runs before the rules, and takes the decisions of a workload that has no blocks for them.
  std::function<void(Schedule&)> decide;
  std::function<Estimate(const Schedule&, std::span<const int64_t> sizes)> estimate;
  std::vector<Postproc> postprocs;
  std::function<Candidate(Schedule)> lower;
  std::function<void(Candidate&)> compile;
  /// If `workload` is a narrower range of the one that is being tuned: that one.
  std::optional<Workload> whole;
  /// It then also has sizes a little below its largest, which its kernels may come to serve.
  std::vector<std::vector<int64_t>> lesser_sizes;
  /// Whether the stages up to lowering may see each group of statements alone
  /// (search/space/groups.h).
  bool is_divisible = false;
  /// If `workload` is one group of a larger program: the name of its last tensor.
  std::string group;
};

/// With the built-in stages, after the caller's. Throws InputError for an unknown family.
DesignSpace design_space(const Workload& workload, const Target& target,
                         const std::vector<std::string>& families = {},
                         const Extensions& extensions = {});

/// With only the stages that follow a trace. Making the rules takes a quarter of a load.
DesignSpace space_without_rules(const Workload& workload, const Target& target);

/// The space of the same workload, with the ranged size at `axis` ending at `last`. The rules size
/// their choices by that, and the analytical model ranks them there.
DesignSpace narrowed(DesignSpace space, size_t axis, int64_t last);

/// Says of each chain that only `allow rescale` keeps from being one kernel.
std::vector<std::string> missed_fusions(const DesignSpace& space);

/// The options of the branch decision; or, if it is not taken, one empty name.
std::vector<std::string> branches_of(const DesignSpace& space);

struct Derivation {
  /// As far as the rules got.
  Path path;
  /// Nothing if the path leads to no schedule.
  std::optional<Estimate> estimate;
  /// The mean logarithm of its times at the space's lesser sizes, over that at the largest.
  double log_share_below = 0;
};

/// Runs the rules and the analytical model, which takes about a millisecond for each kind of group.
Derivation derive(const DesignSpace& space, const Chooser& chooser, Rejections& rejections);

// The slow stages, for the few points that are worth it. A failure is counted, never thrown.

/// Runs the rules again, then the postprocessors, and lowers.
std::optional<Candidate> try_lower(const DesignSpace& space, const Decisions& decisions,
                                   Rejections& rejections);
bool try_compile(const DesignSpace& space, Candidate& candidate, Rejections& rejections);
/// Both of those.
std::optional<Candidate> try_build(const DesignSpace& space, const Decisions& decisions,
                                   Rejections& rejections);

/// Replays a trace, with no rule or postprocessor, then lowers and compiles. Throws as those do.
Candidate rebuild(const DesignSpace& space, const Trace& trace);

/// Throws the ScheduleError that says so, with the count for each reason.
[[noreturn]] void refuse_as_nothing_valid(const DesignSpace& space,
                                          const std::vector<Rejection>& rejections);

}  // namespace tilewright
