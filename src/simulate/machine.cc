#include "simulate/machine.h"

namespace tilewright::simulator {

Agent Warp::mma_agent() const {
  return launch().agents.named(cta->rank, fmt::format("an MMA of warpgroup {}", warpgroup()));
}

Agent Warp::bulk_agent(int lane) const {
  return launch().agents.named(cta->rank, fmt::format("a bulk copy of thread {}", thread(lane)));
}

void Warp::release(Mask from, Clock& clock) {
  const Clock* joined = nullptr;
  for_each_lane(from, [&](int lane) {
    if (known[lane].get() != joined) clock.join(*known[lane]);
    joined = known[lane].get();
    clock.advance(accessor(lane).event.agent(), time);
  });
  ++time;
}

void Warp::acquire(Mask into, const Clock& clock) {
  std::shared_ptr<const Clock> before;
  std::shared_ptr<Clock> after;
  for_each_lane(into, [&](int lane) {
    if (known[lane] != before) {
      before = known[lane];
      after = std::make_shared<Clock>(*before);
      after->join(clock);
    }
    known[lane] = after;
  });
}

void Warp::require_converged(std::string_view what) const {
  if (active == lanes) return;
  report(Fault::kProtocol, "{} needs the whole warp, but thread {} does not reach it", what,
         thread(first_lane(lanes & ~active)));
}

Storage& Warp::storage(const Array& array, Mask from) const {
  if (array.memory->scope == Scope::kShared) return cta->shared;
  if (const Mask early = from & ~may_access_globals; early != 0) {
    report(Fault::kProtocol, "thread {} accesses {} before it has awaited the previous kernel",
           thread(first_lane(early)), array.memory->name);
  }
  return launch().globals[array.slot];
}

int64_t Cta::index() const { return (cluster->index * cluster->launch->kernel.cluster) + rank; }

Cta& Cluster::cta_of_rank(int64_t rank) {
  if (rank < 0 || rank >= std::ssize(ctas)) {
    report(Fault::kProtocol, "a cluster of {} has no rank {}", ctas.size(), rank);
  }
  return ctas[rank];
}

}  // namespace tilewright::simulator
