// Happens-before, by vector clocks.
//
// An agent is whatever has a time of its own: a thread, a queue of asynchronous instructions, or a
// barrier. An asynchronous access bears the time at which its queue or mbarrier completes it. So it
// is in flight, for each thread, until that thread has learnt of the completion, and no verdict
// depends on when the simulator happens to move the data.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "simulate/lanes.h"

namespace tilewright::simulator {

using Agent = std::int32_t;
/// Counts from 1.
using Time = std::uint32_t;
inline constexpr Time kNever = std::numeric_limits<Time>::max();

/// For each agent of one cluster, the latest time that is known to have passed; and what atomics
/// have told of the agents of other clusters.
class Clock {
 public:
  Time operator[](Agent agent) const { return agent < size() ? times_[agent] : 0; }
  Agent size() const { return static_cast<Agent>(times_.size()); }

  void advance(Agent agent, Time time);
  /// Keeps what either knows.
  void join(const Clock& other);
  /// Keeps what both know.
  void meet(const Clock& other);

  Time elsewhere(std::int32_t cluster, Agent agent) const;
  /// The same knowledge, once it has left its own cluster, and once it has entered another.
  Clock leaving(std::int32_t cluster) const;
  Clock entering(std::int32_t cluster) const;

 private:
  using Times = std::vector<Time>;

  Times times_;
  std::map<std::int32_t, Times> elsewhere_;
};

/// Something done at one time by the agents `base + lane`, for each of `lanes`.
struct Event {
  std::int32_t cluster = 0;
  Agent base = 0;
  Mask lanes = 0;
  Time time = 0;

  Agent agent() const { return base + first_lane(lanes); }
  bool operator==(const Event&) const = default;
};

/// The times at which one thread has run one kind of fence, in order.
using FenceTimes = std::vector<Time>;

/// The agents of the running cluster. Each keeps its number and its name in every cluster.
class Agents {
 public:
  /// The threads come first, CTA by CTA.
  Agents(int64_t cluster_size, int64_t threads_per_cta);

  Agent thread(int64_t rank, int64_t index) const {
    return static_cast<Agent>((rank * threads_per_cta_) + index);
  }
  bool is_thread(Agent agent) const { return agent < thread(cluster_size_, 0); }
  /// The agent with this name in the CTA of this rank, made at its first mention.
  Agent named(int64_t rank, const std::string& name);
  /// The agent of the copy groups of a warp's first thread. Those of its other lanes follow it.
  Agent copiers(int64_t rank, int64_t first_thread);
  /// Whether it reaches shared memory through the asynchronous proxy.
  bool is_proxied(Agent agent) const { return !is_thread(agent) && !entry(agent).is_copier; }
  /// For a copier: the agent whose time is that of its last copy which a proxy fence has followed.
  static Agent fenced(Agent copier) { return copier + kWarpThreads; }
  /// What a proxy fence adds to the knowledge of a thread.
  Clock fenced_copies(const Clock& known) const;
  /// Such as "thread 5 of CTA 2".
  std::string describe(const Event& event) const;

  void start_cluster();
  /// For Fence::kAsyncProxy and Fence::kMbarrierInit.
  FenceTimes& proxy_fences(Agent thread) { return fences_[thread].proxy; }
  FenceTimes& init_fences(Agent thread) { return fences_[thread].init; }

 private:
  struct Fences {
    FenceTimes proxy;
    FenceTimes init;
  };

  struct Named {
    int64_t rank = 0;
    std::string name;
    bool is_copier = false;
  };

  const Named& entry(Agent agent) const { return named_[agent - thread(cluster_size_, 0)]; }

  int64_t cluster_size_;
  int64_t threads_per_cta_;
  std::vector<Named> named_;
  std::vector<Fences> fences_;
};

/// One who accesses memory: a thread, or an asynchronous instruction.
struct Accessor {
  Agents* agents = nullptr;
  /// What the access is recorded as.
  Event event;
  /// What happened before it. A thread also knows its own past.
  const Clock* known = nullptr;

  bool is_asynchronous() const { return !agents->is_thread(event.base); }
  std::string describe() const { return agents->describe(event); }

  /// The lanes of `earlier` that are not ordered before this access.
  Mask unordered(const Event& earlier) const {
    if (earlier.cluster != event.cluster) return unordered_elsewhere(earlier);
    Mask lanes = earlier.lanes;
    if (earlier.base == event.base && !is_asynchronous()) lanes &= ~event.lanes;
    for_each_lane(lanes, [&](int lane) {
      if ((*known)[earlier.base + lane] >= earlier.time) lanes &= ~lane_bit(lane);
    });
    return lanes;
  }

  Mask unordered_elsewhere(const Event& earlier) const;

  /// Whether one of `fences` lies between a thread's `earlier` event and this access.
  bool is_fenced(const Event& earlier, const FenceTimes& fences) const;
};

}  // namespace tilewright::simulator
