#include "simulate/statements.h"

#include <algorithm>
#include <utility>

#include "ir/target.h"
#include "support/map_to_vector.h"

namespace tilewright::simulator {
namespace {

/// What an mbarrier's bytes hold, so that a stray write over one shows.
constexpr std::uint64_t kMbarrierBits = 0x6D62'6172'7269'6572;
/// Registers are handed out in multiples of this many a thread.
constexpr int64_t kRegisterStep = 8;
constexpr Interval kSettableRegisters{24, 256};

int64_t threads_of(const std::vector<Warp*>& warps) {
  int64_t threads = 0;
  for (const Warp* warp : warps) threads += std::popcount(warp->lanes);
  return threads;
}

/// Parks the warp, unless it completes the meeting: then returns all who met, now free to go on.
std::vector<Warp*> meet(Warp& warp, Meeting& meeting, int64_t threads, const std::string& what) {
  warp.require_converged(what);
  if (!meeting.arrived.empty() && meeting.threads != threads) {
    report(Fault::kProtocol, "{} is for {} threads here, but for {} in warp {}", what, threads,
           meeting.threads, meeting.arrived.front()->index);
  }
  meeting.threads = threads;
  meeting.arrived.push_back(&warp);
  if (threads_of(meeting.arrived) < threads) {
    warp.parked = true;
    warp.obstacle = [&meeting, what] {
      return fmt::format("{}, which {} of {} threads have reached", what,
                         threads_of(meeting.arrived), meeting.threads);
    };
    return {};
  }
  for (Warp* other : meeting.arrived) other->parked = false;
  ++meeting.rounds;
  return std::exchange(meeting.arrived, {});
}

/// Orders all that the warps have done before all that they will do.
void exchange_clocks(const std::vector<Warp*>& warps, Clock clock = {}) {
  for (Warp* warp : warps) warp->release(warp->lanes, clock);
  for (Warp* warp : warps) warp->acquire(warp->lanes, clock);
}

void run_named_barrier(Warp& warp, int64_t id, int64_t threads) {
  constexpr int64_t kBarriers = 16;
  const std::string name = fmt::format("barrier {}", id);
  if (id < 1 || id >= kBarriers || threads < 1 || threads % kWarpThreads != 0) {
    report(Fault::kProtocol, "there is no {} of {} threads", name, threads);
  }
  Meeting& meeting = warp.cta->barriers[id];
  const Agent agent = warp.launch().agents.named(warp.cta->rank, name);
  if ((*warp.known[0])[agent] < meeting.rounds) {
    report(Fault::kProtocol, "more than {} threads may be at {} together", threads, name);
  }
  const std::vector<Warp*> warps = meet(warp, meeting, threads, name);
  Clock round;
  round.advance(agent, meeting.rounds);
  exchange_clocks(warps, std::move(round));
}

void run_cluster_barrier(Warp& warp, int64_t threads, bool relaxed) {
  Cluster& cluster = *warp.cta->cluster;
  if (!relaxed) warp.release(warp.lanes, cluster.released);
  const std::vector<Warp*> warps = meet(warp, cluster.barrier, threads, "the cluster's barrier");
  if (warps.empty()) return;
  for (Warp* each : warps) each->acquire(each->lanes, cluster.released);
  for (Cta& cta : cluster.ctas) {
    for (auto& [offset, mbarrier] : cta.mbarriers)
      mbarrier.publish_if_fenced(cluster.launch->agents);
  }
}

std::vector<size_t> slots_of(const std::vector<kir::Memory>& registers, const Symbols& symbols) {
  return map_to_vector(registers, [&](auto& memory) { return symbols.array(memory).slot; });
}

void learn(Warp& warp, Mask lanes, Agent agent, Time time) {
  Clock clock;
  clock.advance(agent, time);
  warp.acquire(lanes, clock);
}

void fence_landed_copies(Warp& warp) {
  for (Mask left = warp.active; left != 0;) {
    const std::shared_ptr<const Clock> known = warp.known[first_lane(left)];
    Mask alike = 0;
    for_each_lane(left, [&](int lane) { alike |= warp.known[lane] == known ? lane_bit(lane) : 0; });
    const Clock fenced = warp.launch().agents.fenced_copies(*known);
    if (fenced.size() != 0) warp.acquire(alike, fenced);
    left &= ~alike;
  }
}

Place mbarrier_place(const kir::Address& address, const Symbols& symbols) {
  ensure(address.memory->scope == Scope::kShared && address.memory->type == DType::kI64,
         "an mbarrier is an element of a shared array of i64");
  return {address, symbols};
}

/// The registers that each thread starts with, when the compiler takes all that it may.
int64_t initial_registers(const kir::Kernel& kernel) {
  const int64_t threads = kernel.threads * std::max<int64_t>(kernel.resident_ctas, 1);
  return std::min(Target::kRegistersPerProcessor / threads / kRegisterStep * kRegisterStep,
                  kSettableRegisters.max);
}

}  // namespace

std::vector<Warp*> gather_warpgroup(Warp& warp, const void* statement, const std::string& what) {
  Meeting& meeting = warp.cta->warpgroups[warp.warpgroup()];
  if ((warp.warpgroup() + 1) * kWarpgroupThreads > warp.launch().kernel.threads) {
    report(Fault::kProtocol, "{} needs a whole warpgroup, but the CTA ends within this one", what);
  }
  if (!meeting.arrived.empty() && meeting.purpose != statement) {
    report(Fault::kProtocol, "{} needs the whole warpgroup, but warp {} is at another statement",
           what, meeting.arrived.front()->index);
  }
  meeting.purpose = statement;
  std::vector<Warp*> warps = meet(warp, meeting, kWarpgroupThreads, what);
  std::ranges::sort(warps, {}, &Warp::index);
  Clock waits;
  for (const Warp* each : warps) waits.advance(each->last_wait.agent(), each->last_wait.time);
  for (Warp* each : warps) each->acquire(each->lanes, waits);
  return warps;
}

// ---- Barriers, fences and queues ----

Instruction prepare(const kir::Barrier& barrier, const Symbols& symbols) {
  const kir::Kernel& kernel = symbols.launch().kernel;
  switch (barrier.kind) {
    case kir::Barrier::Kind::kWarp:
      return [](Warp& warp) {
        warp.require_converged("a warp barrier");
        exchange_clocks({&warp});
      };
    case kir::Barrier::Kind::kNamed:
      return [&barrier, id = Control(barrier.id, symbols, "a barrier's number")](Warp& warp) {
        run_named_barrier(warp, id.uniform(std::array{&warp}, warp.active), barrier.threads);
      };
    case kir::Barrier::Kind::kCta:
      return [threads = kernel.threads](Warp& warp) {
        exchange_clocks(meet(warp, warp.cta->barriers[0], threads, "the CTA's barrier"));
      };
    case kir::Barrier::Kind::kCluster:
      break;
  }
  return [threads = kernel.threads * kernel.cluster, relaxed = barrier.relaxed](Warp& warp) {
    run_cluster_barrier(warp, threads, relaxed);
  };
}

Instruction prepare(const kir::Fence& fence, const Symbols& symbols) {
  if (fence.kind == kir::Fence::Kind::kMma) {
    return [slots = slots_of(fence.registers, symbols)](Warp& warp) {
      warp.require_converged("an MMA fence");
      for (const size_t slot : slots) warp.registers[slot].fence();
    };
  }
  return [publishes = fence.kind == kir::Fence::Kind::kMbarrierInit](Warp& warp) {
    Agents& agents = warp.launch().agents;
    ++warp.time;
    for_each_lane(warp.active, [&](int lane) {
      const Agent thread = warp.accessor(lane).event.agent();
      (publishes ? agents.init_fences(thread) : agents.proxy_fences(thread)).push_back(warp.time);
    });
    if (!publishes) fence_landed_copies(warp);
  };
}

Instruction prepare(const kir::Commit& commit, const Symbols& /*symbols*/) {
  if (commit.queue == kir::Queue::kMma) {
    return [](Warp& warp) {
      warp.require_converged("an MMA commit");
      warp.mma.commit();
    };
  }
  return [queues = commit.queue == kir::Queue::kBulk ? &Warp::bulk : &Warp::copies](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) { (warp.*queues)[lane].commit(); });
  };
}

Instruction prepare(const kir::Wait& wait, const Symbols& symbols) {
  if (wait.queue == kir::Queue::kMma) {
    return [pending = wait.pending, slots = slots_of(wait.registers, symbols)](Warp& warp) {
      warp.require_converged("an MMA wait");
      warp.mma.wait(pending);
      learn(warp, warp.lanes, warp.mma_agent(), warp.mma.completed);
      for (const size_t slot : slots) warp.registers[slot].settle(warp.mma.completed);
    };
  }
  if (wait.queue == kir::Queue::kCopy) {
    return [pending = wait.pending](Warp& warp) {
      for_each_lane(warp.active, [&](int lane) {
        GroupQueue& queue = warp.copies[lane];
        queue.wait(pending);
        if (queue.completed == 0) return;
        learn(warp, lane_bit(lane), *warp.copiers + lane, queue.completed);
      });
    };
  }
  return [pending = wait.pending](Warp& warp) {
    for_each_lane(warp.active, [&](int lane) {
      GroupQueue& queue = warp.bulk[lane];
      queue.wait(pending);
      if (queue.completed != 0) learn(warp, lane_bit(lane), warp.bulk_agent(lane), queue.completed);
    });
  };
}

// ---- Mbarriers ----

Mbarrier& mbarrier_at(Cta& cta, const Array& array, int64_t offset) {
  const auto found = cta.mbarriers.find(array.first_byte(offset));
  if (found == cta.mbarriers.end() || cta.shared.peek(array, offset).bits != kMbarrierBits) {
    report(Fault::kProtocol, "the mbarrier {} of CTA {} is used {}", array.element_name(offset),
           cta.index(),
           found == cta.mbarriers.end() ? "before its initialisation" : "after being overwritten");
  }
  return found->second;
}

Instruction prepare(const kir::MbarrierInit& init, const Symbols& symbols) {
  return [&init, place = mbarrier_place(init.barrier, symbols)](Warp& warp) {
    const Integers offsets = place.offsets(warp, warp.active);
    Values opaque;
    opaque.bits.fill(kMbarrierBits);
    place.store(warp, warp.active, offsets, opaque);
    for_each_lane(warp.active, [&](int lane) {
      const Array& array = place.array();
      const std::string name = array.element_name(offsets[lane]);
      const Agent agent = warp.launch().agents.named(warp.cta->rank, "a copy that signals " + name);
      const auto [entry, added] = warp.cta->mbarriers.try_emplace(
          array.first_byte(offsets[lane]), name, agent, warp.accessor(lane).event, init.arrivals);
      if (!added) report(Fault::kProtocol, "the mbarrier {} is initialised twice", name);
    });
  };
}

Instruction prepare(const kir::MbarrierArrive& arrive, const Symbols& symbols) {
  const kir::Expr own_rank = kir::Expr(kir::Builtin::kCta) % symbols.launch().kernel.cluster;
  const kir::Expr expected = arrive.expect_bytes ? arrive.expect_bytes : 0;
  return [follows_copies = arrive.follows_copies, place = mbarrier_place(arrive.barrier, symbols),
          bytes = Control(expected, symbols, "a count of bytes"),
          rank = Control(arrive.rank ? arrive.rank : own_rank, symbols, "a rank")](Warp& warp) {
    const Integers offsets = place.offsets(warp, warp.active);
    const Integers ranks = rank(warp, warp.active);
    const Integers counts = bytes(warp, warp.active);
    for_each_lane(warp.active, [&](int lane) {
      Cta& target = warp.cta->cluster->cta_of_rank(ranks[lane]);
      Mbarrier& barrier = mbarrier_at(target, place.array(), offsets[lane]);
      const Accessor thread = warp.accessor(lane);
      const bool is_remote = &target != warp.cta;
      if (is_remote) target.obligations.advance(thread.event.agent(), warp.time);
      warp.release(lane_bit(lane), barrier.gathered());
      if (follows_copies && warp.copiers) {
        barrier.gathered().advance(*warp.copiers + lane, warp.copies[lane].issued);
      }
      barrier.arrive(thread, counts[lane], is_remote);
    });
  };
}

Instruction prepare(const kir::MbarrierWait& wait, const Symbols& symbols) {
  return [place = mbarrier_place(wait.barrier, symbols),
          parity = Control(wait.parity, symbols, "a parity")](Warp& warp) {
    const Integers offsets = place.offsets(warp, warp.active);
    const Integers parities = parity(warp, warp.active);
    std::map<Mbarrier*, Mask> waiters;
    for_each_lane(warp.active, [&](int lane) {
      if (warp.obstacle) return;
      Mbarrier& barrier = mbarrier_at(*warp.cta, place.array(), offsets[lane]);
      waiters[&barrier] |= lane_bit(lane);
      if (!barrier.test(warp.accessor(lane), parities[lane])) {
        warp.obstacle = [&barrier] { return barrier.describe(); };
      }
    });
    if (warp.obstacle) return;
    learn(warp, warp.active, warp.last_wait.agent(), ++warp.last_wait.time);
    for (const auto& [barrier, lanes] : waiters) {
      warp.acquire(lanes, barrier->published());
      barrier->note_wait(warp.last_wait);
    }
  };
}

// ---- Registers ----

Instruction prepare(const kir::SetRegisters& set, const Symbols& symbols) {
  if (set.count < kSettableRegisters.min || set.count > kSettableRegisters.max ||
      set.count % kRegisterStep != 0) {
    report(Fault::kProtocol, "a thread cannot be given {} registers", set.count);
  }
  return [&set, initial = initial_registers(symbols.launch().kernel)](Warp& warp) {
    if (gather_warpgroup(warp, &set, "setting registers").empty()) return;
    int64_t& count = warp.cta->register_counts.try_emplace(warp.warpgroup(), initial).first->second;
    if (set.increase ? set.count < count : set.count > count) {
      report(Fault::kProtocol, "{} registers cannot be {} to {}", count,
             set.increase ? "raised" : "lowered", set.count);
    }
    count = set.count;
  };
}

void require_registers_suffice(const Cta& cta) {
  const kir::Kernel& kernel = cta.cluster->launch->kernel;
  const int64_t initial = initial_registers(kernel);
  const int64_t pool = initial * kernel.threads;
  int64_t wanted = pool;
  for (const auto& [warpgroup, count] : cta.register_counts) {
    wanted += (count - initial) * kWarpgroupThreads;
  }
  if (wanted > pool) {
    report(Fault::kProtocol, "the warpgroups ask for {} registers, but the CTA has {}", wanted,
           pool);
  }
}

}  // namespace tilewright::simulator
