// Adding to the search from outside the library. docs/extending.md is the guide.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tilewright {

class Schedule;
enum class BlockRef : int;

/// Schedules `block`, or leaves the schedule untouched if the rule is not for it. It throws
/// ScheduleError if its decisions lead nowhere.
using Rule = std::function<void(Schedule& schedule, BlockRef block)>;

/// Finishes a schedule, or rejects it by throwing ScheduleError with the reason.
using Postproc = std::function<void(Schedule& schedule)>;

struct Feature {
  std::string name;
  double value = 0;
};

/// How long a schedule should take, read off its loops.
struct Estimate {
  double seconds = 0;
  /// For learning what the estimate misses. Always the same names in the same order, and values of
  /// the order of one.
  std::vector<Feature> features;
};

/// A search calls these from several threads at once, and many times for each candidate. They must
/// depend on nothing but their arguments.
struct Extensions {
  /// Run in order, before the built-in rules, which take the blocks that these leave alone.
  std::vector<Rule> rules;
  /// Run in order, before the built-in postprocessors.
  std::vector<Postproc> postprocs;
  /// If set, gives a schedule's seconds in place of the built-in estimate. The search still learns
  /// from its measurements what this misses.
  std::function<double(const Estimate& built_in)> cost;
};

}  // namespace tilewright
