#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "search/evolve/evolution.h"
#include "search/space/groups.h"

namespace tilewright {

/// The points of a whole program. Each kind of group has an evolution of its own, and an individual
/// of the program is one of each. So breeding and ranking cost one group, however long the program
/// is. Individuals keep their addresses. Safe to share between threads.
class Population {
 public:
  Population(const DesignSpace& space, Rejections& rejections);

  /// The individual that the decisions lead to, or null if they lead to no schedule.
  const Individual* visit(const Decisions& decisions);
  /// The default schedule, or null if the rules make none.
  const Individual* default_individual();
  /// Marks an individual as handed out. False if it was already.
  bool take(const Individual& individual);

  /// Visits the first options of a branch, in every group.
  void enter(const std::string& branch);

  /// Gives a new individual of one group's evolution, which it has marked as handed out; or null.
  using Step = std::function<const Individual*(Evolution&)>;
  /// Takes a step in one group, which is drawn by its share of the time; or, if that gives nothing,
  /// in another. The others get what the ranking likes best of all that has been built for them.
  const Individual* vary_one_group(const Step& step, const Ranking& ranking, Random& random);
  /// Hands out the best individual that can be had with hardly any further ranking.
  const Individual* take_known(const Ranking& ranking, Random& random);
  /// Notes that the individual has been compiled, so that its groups' parts can be used again.
  void note_built(const Individual& individual);

  /// As Evolution::promise, in the logarithm of the whole program's time.
  double promise(const Ranking& ranking) const;
  /// The number of individuals, over all groups.
  int64_t size() const;

 private:
  /// An individual of each group's evolution.
  using Parts = std::vector<const Individual*>;

  struct Group {
    Group(GroupKind own, Rejections& rejections)
        : kind(std::move(own)), evolution(kind.space, rejections) {}

    GroupKind kind;
    Evolution evolution;
    /// Held while `by_default` is being found.
    std::timed_mutex finding;
    const Individual* by_default = nullptr;
    /// By their numbers. Guarded by the population's mutex.
    std::map<size_t, const Individual*> built;
  };

  const Individual* default_part(Group& group);
  /// Null if nothing has been built.
  const Individual* best_built(const Group& group, const Ranking& ranking) const;
  const Individual* individual_of(const Parts& parts);
  double microseconds_of(size_t group, const Individual& part) const;

  std::deque<Group> groups_;
  bool is_undivided_;

  mutable std::mutex mutex_;
  std::map<Parts, Individual> individuals_;
  /// By the individuals' numbers.
  std::vector<const Parts*> parts_;
  std::set<const Individual*> taken_;
};

}  // namespace tilewright
