#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "search/evolution.h"
#include "search/groups.h"

namespace tilewright {

/// The points of a whole program. Each kind of group has an evolution of its own, and a member of
/// the program is one of each. So breeding and ranking cost one group, however long the program is.
/// Members keep their addresses. Safe to share between threads.
class Population {
 public:
  Population(const DesignSpace& space, Rejections& rejections);

  /// The member that the decisions lead to, or null if they lead to no schedule.
  const Member* visit(const Decisions& decisions);
  /// The default schedule, or null if the rules make none.
  const Member* default_member();
  /// Marks a member as handed out. False if it was already.
  bool take(const Member& member);

  /// Visits the first options of a branch, in every group.
  void enter(const std::string& branch);

  /// Gives a new member of one group's evolution, which it has marked as handed out; or null.
  using Step = std::function<const Member*(Evolution&)>;
  /// Takes a step in one group, which is drawn by its share of the time; or, if that gives nothing,
  /// in another. The others get what the ranking likes best of all that has been built for them.
  const Member* vary_one_group(const Step& step, const Ranking& ranking, Random& random);
  /// Hands out the best member that can be had with hardly any further ranking.
  const Member* take_known(const Ranking& ranking, Random& random);
  /// Notes that the member has been compiled, so that its groups' parts can be used again.
  void note_built(const Member& member);

  /// As Evolution::promise, in the logarithm of the whole program's time.
  double promise(const Ranking& ranking) const;
  /// The number of members, over all groups.
  int64_t size() const;

 private:
  /// A member of each group's evolution.
  using Parts = std::vector<const Member*>;

  struct Group {
    Group(GroupKind own, Rejections& rejections)
        : kind(std::move(own)), evolution(kind.space, rejections) {}

    GroupKind kind;
    Evolution evolution;
    /// Held while `by_default` is being found.
    std::timed_mutex finding;
    const Member* by_default = nullptr;
    /// By their numbers. Guarded by the population's mutex.
    std::map<size_t, const Member*> built;
  };

  const Member* default_part(Group& group);
  /// Null if nothing has been built.
  const Member* best_built(const Group& group, const Ranking& ranking) const;
  const Member* member_of(const Parts& parts);
  double microseconds_of(size_t group, const Member& part) const;

  std::deque<Group> groups_;
  bool is_undivided_;

  mutable std::mutex mutex_;
  std::map<Parts, Member> members_;
  /// By the members' numbers.
  std::vector<const Parts*> parts_;
  std::set<const Member*> taken_;
};

}  // namespace tilewright
