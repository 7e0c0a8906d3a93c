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
  const std::pair key{rank, name};
  const auto place = std::ranges::find(named_, key) - named_.begin();
  if (place == std::ssize(named_)) named_.push_back(key);
  return thread(cluster_size_, place);
}

std::string Agents::describe(const Event& event) const {
  const Agent agent = event.agent();
  const int64_t first_cta = event.cluster * cluster_size_;
  if (is_thread(agent)) {
    return fmt::format("thread {} of CTA {}", agent % threads_per_cta_,
                       first_cta + (agent / threads_per_cta_));
  }
  const auto& [rank, name] = named_[agent - thread(cluster_size_, 0)];
  return fmt::format("{} of CTA {}", name, first_cta + rank);
}

void Agents::start_cluster() { fences_.assign(thread(cluster_size_, 0), {}); }

bool Accessor::is_fenced(const Event& earlier, const FenceTimes& fences) const {
  const auto next = std::ranges::upper_bound(fences, earlier.time);
  return next != fences.end() &&
         unordered({earlier.cluster, earlier.base, earlier.lanes, *next}) == 0;
}

}  // namespace tilewright::simulator
