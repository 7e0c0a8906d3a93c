// The state of one cluster while it runs. Clusters cannot wait for each other, so they take turns.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/plan.h"
#include "simulate/mbarrier.h"
#include "simulate/registers.h"
#include "simulate/storage.h"

namespace tilewright::simulator {

struct Cluster;
struct Cta;
struct Warp;

/// One step of a warp. The warp's `next` already points past it.
using Instruction = std::function<void(Warp&)>;

/// What all clusters of one kernel share.
struct Launch {
  const kir::Plan& plan;
  const kir::Kernel& kernel;
  std::span<const int64_t> sizes;
  /// One for each global of the plan.
  std::span<const Array> arrays;
  std::span<Storage> globals;
  int64_t ctas = 0;
  Agents agents;

  int64_t evaluate(const kir::Expr& expr) const { return plan.evaluate(expr, sizes); }
};

/// Asynchronous instructions that complete in order. The nth completes at the time n.
struct GroupQueue {
  Time issued = 0;
  Time completed = 0;
  /// The last instruction of each committed group that may be incomplete.
  std::deque<Time> groups;

  void commit() { groups.push_back(issued); }
  void wait(int64_t pending) {
    for (; std::ssize(groups) > pending; groups.pop_front()) completed = groups.front();
  }
};

struct Warp {
  Cta* cta = nullptr;
  /// Its place in the CTA.
  int index = 0;
  /// The lanes that exist, and those that are running.
  Mask lanes = 0;
  Mask active = 0;
  /// The lanes that enclosing loops and branches have set aside.
  std::vector<Mask> suspended;
  size_t next = 0;

  /// Set while it cannot go on: says what it waits for.
  std::function<std::string()> obstacle;
  /// Whether another warp will remove the obstacle. If not, it retries its instruction.
  bool parked = false;

  std::vector<Values> variables;
  std::vector<Registers> registers;
  GroupQueue mma;
  /// By lane.
  std::map<int, GroupQueue> bulk;
  std::map<int, GroupQueue> copies;
  /// Agents::copiers, once it has issued a copy.
  std::optional<Agent> copiers;
  /// The lanes that may access global memory.
  Mask may_access_globals = 0;

  /// Its latest wait at an mbarrier. This agent counts only waits, and so orders no access.
  Event last_wait;
  /// The time of each of its threads. It steps at each release and each fence.
  Time time = 1;
  /// What each lane knows. Lanes that have synchronised alike share a clock.
  std::array<std::shared_ptr<const Clock>, kWarpThreads> known;

  Launch& launch() const;
  int64_t thread(int lane) const { return (index * kWarpThreads) + lane; }
  int64_t warpgroup() const { return thread(0) / kWarpgroupThreads; }
  Accessor accessor(int lane) const;
  /// The agents of its warpgroup's MMAs, and of one thread's bulk copies.
  Agent mma_agent() const;
  Agent bulk_agent(int lane) const;

  /// Adds all that these lanes have done or learnt to `clock`.
  void release(Mask from, Clock& clock);
  void acquire(Mask into, const Clock& clock);
  /// Reports a fault unless all its lanes are running.
  void require_converged(std::string_view what) const;
  /// The storage of a shared or global array, for these lanes to access.
  Storage& storage(const Array& array, Mask from) const;
};

/// A place where warps wait for each other.
struct Meeting {
  std::vector<Warp*> arrived;
  int64_t threads = 0;
  /// What the first to arrive came for.
  const void* purpose = nullptr;
  /// How often it has been complete.
  Time rounds = 0;
};

struct Cta {
  Cluster* cluster = nullptr;
  int64_t rank = 0;
  Storage shared;
  std::vector<Warp> warps;
  /// By their offset in shared memory.
  std::map<int64_t, Mbarrier> mbarriers;
  /// By barrier, and by warpgroup.
  std::map<int64_t, Meeting> barriers;
  std::map<int64_t, Meeting> warpgroups;
  /// The registers a thread, for each warpgroup that has set them.
  std::map<int64_t, int64_t> register_counts;
  /// What it must know to be over before it exits: all that reaches into its memory from outside.
  Clock obligations;

  int64_t index() const;
};

struct Cluster {
  Launch* launch = nullptr;
  std::int32_t index = 0;
  std::deque<Cta> ctas;
  Meeting barrier;
  /// What the arrivals at the barrier have published.
  Clock released;

  /// Reports a fault if there is none.
  Cta& cta_of_rank(int64_t rank);
};

inline Launch& Warp::launch() const { return *cta->cluster->launch; }

inline Accessor Warp::accessor(int lane) const {
  Agents& agents = launch().agents;
  const Event event{cta->cluster->index, agents.thread(cta->rank, thread(0)), lane_bit(lane), time};
  return {&agents, event, known[lane].get()};
}

}  // namespace tilewright::simulator
