// Limits on time, and cancellation. A thread works under one deadline at a time, and whatever may
// take long calls `check_deadline`: each scheduling step, the lowering of each kernel, and each
// wait for a compiler, the worker or another thread.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

namespace tilewright {

using Seconds = std::chrono::duration<double>;

/// The longest that a wait goes without a call of `check_deadline`.
inline constexpr Seconds kDeadlineInterval{0.05};

/// Unwinds work whose deadline has passed. It is no std::exception, so that the handlers which make
/// a failure cost one candidate let it through. It never leaves the library.
struct Interrupted {};

/// When work must end. Copies share their state, and any thread may use them.
class Deadline {
 public:
  class Scope;

  /// One that never passes.
  Deadline() = default;
  /// The calling thread's.
  static Deadline current();

  /// One that passes with this one, after `time` from now, or when it is itself cancelled.
  Deadline within(std::optional<Seconds> time) const;
  /// One that passes with this one, or once `goes_on` returns false, which cancels it. Only the
  /// calling thread asks that: from `check_deadline`, once in each interval, and under no deadline.
  Deadline asking(std::function<bool()> goes_on) const;

  /// For one that `within` or `asking` made.
  void cancel() const;
  /// Asks now, and returns whether to go on.
  bool ask() const;

  bool is_cancelled() const;
  bool has_passed() const;
  /// Whether it has a time, or someone to ask.
  bool is_set() const;
  /// Nothing if it has no time. Never below zero.
  std::optional<Seconds> left() const;

 private:
  friend void check_deadline();
  struct State;

  void ask_if_older_than(Seconds age) const;

  std::shared_ptr<State> state_;
};

/// Puts the calling thread under a deadline while it lives.
class Deadline::Scope {
 public:
  explicit Scope(Deadline deadline);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  Deadline deadline_;
  const Deadline* outer_;
};

/// Throws Interrupted if the calling thread's deadline has passed.
void check_deadline();

/// Runs `work` under `deadline`. Returns false if that has cut it short, or had passed before.
bool finishes(const Deadline& deadline, const std::function<void()>& work);

/// Runs `work`, which must bear repeating, under the current deadline. If that is cancelled, the
/// work gets `grace` more.
bool finishes_despite_cancel(Seconds grace, const std::function<void()>& work);

}  // namespace tilewright
