#include "simulate/order.h"

#include <algorithm>

namespace tilewright::simulator {
namespace {

void keep_later(std::vector<Time>& times, const std::vector<Time>& others) {
  if (times.size() < others.size()) times.resize(others.size());
  for (size_t i = 0; i < others.size(); ++i) times[i] = std::max(times[i], others[i]);
}

void keep_earlier(std::vector<Time>& times, const std::vector<Time>& others) {
  for (size_t i = 0; i < times.size(); ++i) {
    times[i] = i < others.size() ? std::min(times[i], others[i]) : 0;
  }
}

}  // namespace

void Clock::advance(Agent agent, Time time) {
  if (agent >= size()) times_.resize(agent + 1);
  times_[agent] = std::max(times_[agent], time);
}

void Clock::join(const Clock& other) {
  keep_later(times_, other.times_);
  for (const auto& [cluster, times] : other.elsewhere_) keep_later(elsewhere_[cluster], times);
}

void Clock::meet(const Clock& other) {
  keep_earlier(times_, other.times_);
  for (auto& [cluster, times] : elsewhere_) {
    const auto theirs = other.elsewhere_.find(cluster);
    keep_earlier(times, theirs == other.elsewhere_.end() ? Times() : theirs->second);
  }
}

Time Clock::elsewhere(std::int32_t cluster, Agent agent) const {
  const auto found = elsewhere_.find(cluster);
  return found != elsewhere_.end() && agent < std::ssize(found->second) ? found->second[agent] : 0;
}

Clock Clock::leaving(std::int32_t cluster) const {
  Clock clock;
  clock.elsewhere_ = elsewhere_;
  clock.elsewhere_[cluster] = times_;
  return clock;
}

Clock Clock::entering(std::int32_t cluster) const {
  Clock clock = *this;
  if (auto own = clock.elsewhere_.extract(cluster)) clock.times_ = std::move(own.mapped());
  return clock;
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
  const size_t known = named_.size();
  const Agent first = named(rank, name(0));
  if (named_.size() == known) return first;
  named_.back().is_copier = true;
  for (int lane = 1; lane < kWarpThreads; ++lane) named_.push_back({rank, name(lane), true});
  named_.resize(named_.size() + kWarpThreads);
  return first;
}

Clock Agents::fenced_copies(const Clock& known) const {
  Clock clock;
  for (Agent agent = thread(cluster_size_, 0); agent < known.size(); ++agent) {
    if (known[agent] != 0 && entry(agent).is_copier) clock.advance(fenced(agent), known[agent]);
  }
  return clock;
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

void Agents::start_cluster() { fences_.assign(thread(cluster_size_, 0), {}); }

Mask Accessor::unordered_elsewhere(const Event& earlier) const {
  Mask lanes = earlier.lanes;
  for_each_lane(lanes, [&](int lane) {
    if (known->elsewhere(earlier.cluster, earlier.base + lane) >= earlier.time) {
      lanes &= ~lane_bit(lane);
    }
  });
  return lanes;
}

bool Accessor::is_fenced(const Event& earlier, const FenceTimes& fences) const {
  const auto next = std::ranges::upper_bound(fences, earlier.time);
  return next != fences.end() &&
         unordered({earlier.cluster, earlier.base, earlier.lanes, *next}) == 0;
}

}  // namespace tilewright::simulator
