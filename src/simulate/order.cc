#include "simulate/order.h"

#include <algorithm>

namespace tilewright::simulator {

void Clock::advance(Agent agent, Time time) {
  if (agent >= size()) times_.resize(agent + 1);
  times_[agent] = std::max(times_[agent], time);
}

void Clock::join(const Clock& other) {
  if (size() < other.size()) times_.resize(other.size());
  for (Agent i = 0; i < other.size(); ++i) times_[i] = std::max(times_[i], other.times_[i]);
}

void Clock::meet(const Clock& other) {
  for (Agent i = 0; i < size(); ++i) times_[i] = std::min(times_[i], other[i]);
}

Agents::Agents(int64_t cluster_size, int64_t threads_per_cta)
    : cluster_size_(cluster_size), threads_per_cta_(threads_per_cta) {}

Agent Agents::named(int64_t rank, const std::string& name) {
  const auto is_it = [&](const Named& each) { return each.rank == rank && each.name == name; };
  const auto place = std::ranges::find_if(named_, is_it) - named_.begin();
  if (place == std::ssize(named_)) named_.push_back({rank, name});
  return thread(cluster_size_, place);
}

Agent Agents::copiers(int64_t rank, int64_t first_thread) {
  const auto name = [&](int lane) {
    return fmt::format("a copy of thread {}", first_thread + lane);
  };
  const Agent first = named(rank, name(0));
  if (entry(first).thread < 0) {
    entry(first).thread = thread(rank, first_thread);
    for (int lane = 1; lane < kWarpThreads; ++lane) {
      named_.push_back({rank, name(lane), thread(rank, first_thread + lane)});
    }
  }
  return first;
}

void Agents::note_landing(Agent copier, Time completed, Time now) {
  entry(copier).landings.resize(completed, now);
}

Event Agents::as_ordinary(const Event& write) const {
  if (is_thread(write.base)) return write;
  const Named& copier = entry(write.agent());
  const int lane = first_lane(write.lanes);
  return {write.cluster, copier.thread - lane, write.lanes, copier.landings.at(write.time - 1)};
}

std::string Agents::describe(const Event& event) const {
  const Agent agent = event.agent();
  const int64_t first_cta = event.cluster * cluster_size_;
  if (is_thread(agent)) {
    return fmt::format("thread {} of CTA {}", agent % threads_per_cta_,
                       first_cta + (agent / threads_per_cta_));
  }
  return fmt::format("{} of CTA {}", entry(agent).name, first_cta + entry(agent).rank);
}

void Agents::start_cluster() {
  fences_.assign(thread(cluster_size_, 0), {});
  for (Named& each : named_) each.landings.clear();
}

bool Accessor::is_fenced(const Event& earlier, const FenceTimes& fences) const {
  const auto next = std::ranges::upper_bound(fences, earlier.time);
  return next != fences.end() &&
         unordered({earlier.cluster, earlier.base, earlier.lanes, *next}) == 0;
}

}  // namespace tilewright::simulator
