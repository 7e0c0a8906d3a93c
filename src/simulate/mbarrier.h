#pragma once

#include <string>
#include <vector>

#include "simulate/order.h"

namespace tilewright::simulator {

/// An initialised mbarrier. As an agent, its time is the number of its completed phases.
///
/// Whoever arrives at it, credits it or waits for it must already know that the phase before is
/// complete. Otherwise timing would decide which phase the operation belongs to. And a phase must
/// not complete until each wait for the one before is over, or that wait may miss its parity.
class Mbarrier {
 public:
  Mbarrier(std::string name, Agent agent, const Event& init, int64_t arrivals);

  /// The event of an asynchronous access that is credited to the current phase.
  Event completion() const { return {init_.cluster, agent_, 1, phase_ + 1}; }
  /// Those who arrive and credit release into this first.
  Clock& gathered() { return gathered_; }
  /// What a successful wait acquires.
  const Clock& published() const { return published_; }

  /// A partner in the cluster needs a fence to see the initialisation, as a copy does.
  void arrive(const Accessor& thread, int64_t expect_bytes, bool is_remote);
  void credit(const Accessor& copy, int64_t bytes);
  /// Whether a wait for this parity is over.
  bool test(const Accessor& thread, int64_t parity) const;
  /// Notes a wait that is over, which the current phase must learn of.
  void note_wait(const Event& wait) { waits_.push_back(wait); }
  /// At a cluster barrier: even a relaxed one publishes an initialisation that has been fenced.
  void publish_if_fenced(Agents& agents);

  /// Its name, its phase, and what that lacks.
  std::string describe() const;

 private:
  void require_initialised(const Accessor& user, bool needs_fence) const;
  void complete_if_due(const Agents& agents);

  std::string name_;
  Agent agent_;
  Event init_;
  int64_t arrivals_;

  bool is_public_ = false;
  Time phase_ = 0;
  int64_t arrived_ = 0;
  int64_t expected_bytes_ = 0;
  int64_t credited_bytes_ = 0;
  Clock gathered_;
  Clock published_;
  std::vector<Event> waits_;
};

}  // namespace tilewright::simulator
