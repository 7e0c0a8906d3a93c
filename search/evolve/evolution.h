// Evolutionary search over one group's design space, ranked by the cost model.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "search/evolve/learned_model.h"
#include "search/space/decision_tree.h"

namespace tilewright {

/// A point that the rules and the analytical model accept.
struct Individual {
  Decisions decisions;
  Features features;
  /// Its place in the population.
  size_t number = 0;
};

/// A population that only grows, bred towards whatever ranking the caller brings. Individuals keep
/// their addresses. Safe to share between threads: the rules run outside its lock.
class Evolution {
 public:
  Evolution(const DesignSpace& space, Rejections& rejections)
      : space_(&space), rejections_(&rejections) {}

  /// The individual that the chooser leads to, or null if it leads to no schedule.
  const Individual* visit(const Chooser& chooser);
  /// The first options of a branch; or, if they lead nowhere, some random ones. Null if those do
  /// too.
  const Individual* enter(const std::string& branch);
  /// Changes one decision at a time, but never the branch, for as long as the analytical model
  /// gains by it. Returns where it ends. It goes through the decisions forwards, and from the same
  /// start backwards: an early change can take away a later option, as small tiles do a split.
  const Individual& climb(const Individual& start);
  /// Climbs in each branch that does not start far behind. Then it flips the best point's first
  /// two-way decisions, one at a time, and climbs from there.
  void climb_each_branch();
  /// Visits this many children of the best individuals, each of which may in turn become a parent.
  void breed(const Ranking& ranking, int64_t children, Random& random);

  /// Hands out the best individual that has not been handed out, looking further if there is none.
  /// Null if the space is exhausted, or a long look found nothing valid. Ties go to the older
  /// individual.
  const Individual* take_best(const Ranking& ranking, Random& random);
  /// Marks an individual as handed out. False if it was already.
  bool take(const Individual& individual);

  /// The best of all individuals, handed out or not. Null if there is none.
  const Individual* best(const Ranking& ranking) const;
  /// By how much the best individual that is waiting costs less than the best that was handed out.
  double promise(const Ranking& ranking) const;
  /// The number of individuals.
  int64_t size() const;

 private:
  struct Ranked {
    double cost = 0;
    size_t number = 0;
    const Individual* individual = nullptr;

    auto operator<=>(const Ranked&) const = default;
  };

  /// It leaves the branch as it is, and the decision named `pinned`.
  const Individual* climb_one_way(const Individual& start, bool backwards,
                                  std::string_view pinned = {});
  void climb_other_side(const Individual& top);
  std::vector<Ranked> best_individuals(const Ranking& ranking, size_t count) const;
  /// Of those that were handed out, or of the others. The caller holds the lock.
  Ranked best_among(const Ranking& ranking, bool taken) const;
  const Individual* take_best_waiting(const Ranking& ranking);
  Path path_of(const Individual& individual) const;
  /// Nothing if the space is exhausted.
  std::optional<Chooser> unvisited(Random& random) const;

  const DesignSpace* space_;
  Rejections* rejections_;

  mutable std::mutex mutex_;
  DecisionTree tree_;
  std::deque<Individual> individuals_;
  std::vector<bool> taken_;
};

}  // namespace tilewright
