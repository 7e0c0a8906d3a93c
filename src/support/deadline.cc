#include "support/deadline.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

namespace tilewright {
namespace {

thread_local const Deadline* deadline_of_thread = nullptr;

Seconds steady_now() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

struct Deadline::State {
  std::shared_ptr<State> parent;
  /// The earliest of its own and its parents'.
  std::optional<Seconds> end;
  bool is_set = false;
  std::atomic<bool> is_cancelled = false;

  std::function<bool()> goes_on;
  std::thread::id asker;
  Seconds asked{};
};

Deadline Deadline::current() {
  return deadline_of_thread != nullptr ? *deadline_of_thread : Deadline();
}

Deadline Deadline::within(std::optional<Seconds> time) const {
  Deadline inner;
  State& state = *(inner.state_ = std::make_shared<State>());
  state.parent = state_;
  state.is_set = is_set() || time.has_value();
  if (state_) state.end = state_->end;
  if (time) state.end = std::min(state.end.value_or(Seconds::max()), steady_now() + *time);
  return inner;
}

Deadline Deadline::asking(std::function<bool()> goes_on) const {
  Deadline inner = within(std::nullopt);
  State& state = *inner.state_;
  state.is_set = true;
  state.goes_on = std::move(goes_on);
  state.asker = std::this_thread::get_id();
  state.asked = steady_now();
  return inner;
}

void Deadline::cancel() const { state_->is_cancelled = true; }

void Deadline::ask_if_older_than(Seconds age) const {
  for (State* state = state_.get(); state != nullptr; state = state->parent.get()) {
    if (state->asker != std::this_thread::get_id() || state->is_cancelled) continue;
    if (steady_now() - state->asked < age) continue;
    const Scope unlimited{Deadline()};
    if (!state->goes_on()) state->is_cancelled = true;
    state->asked = steady_now();
  }
}

bool Deadline::ask() const {
  ask_if_older_than({});
  return !is_cancelled();
}

bool Deadline::is_cancelled() const {
  for (const State* state = state_.get(); state != nullptr; state = state->parent.get()) {
    if (state->is_cancelled) return true;
  }
  return false;
}

bool Deadline::has_passed() const { return is_cancelled() || left() == Seconds(); }

bool Deadline::is_set() const { return state_ && state_->is_set; }

std::optional<Seconds> Deadline::left() const {
  if (!state_ || !state_->end) return std::nullopt;
  return std::max(Seconds(), *state_->end - steady_now());
}

Deadline::Scope::Scope(Deadline deadline)
    : deadline_(std::move(deadline)), outer_(std::exchange(deadline_of_thread, &deadline_)) {}

Deadline::Scope::~Scope() { deadline_of_thread = outer_; }

void check_deadline() {
  const Deadline* deadline = deadline_of_thread;
  if (deadline == nullptr) return;
  deadline->ask_if_older_than(kDeadlineInterval);
  if (deadline->has_passed()) throw Interrupted();
}

bool finishes(const Deadline& deadline, const std::function<void()>& work) {
  const Deadline::Scope scope(deadline);
  try {
    check_deadline();
    work();
    return true;
  } catch (const Interrupted&) {
    return false;
  }
}

bool finishes_despite_cancel(Seconds grace, const std::function<void()>& work) {
  const Deadline deadline = Deadline::current();
  return finishes(deadline, work) ||
         (deadline.is_cancelled() && finishes(Deadline().within(grace), work));
}

}  // namespace tilewright
