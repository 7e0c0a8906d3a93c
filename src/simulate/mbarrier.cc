#include "simulate/mbarrier.h"

#include <utility>

namespace tilewright::simulator {
namespace {

/// The most that the hardware's counters of arrivals and of bytes hold.
constexpr int64_t kLargestCount = (1 << 20) - 1;

}  // namespace

Mbarrier::Mbarrier(std::string name, Agent agent, const Event& init, int64_t arrivals)
    : name_(std::move(name)), agent_(agent), init_(init), arrivals_(arrivals) {
  if (arrivals < 1 || arrivals > kLargestCount) {
    report(Fault::kProtocol, "{} cannot count {} arrivals", name_, arrivals);
  }
}

void Mbarrier::arrive(const Accessor& thread, int64_t expect_bytes, bool is_remote) {
  require_initialised(thread, is_remote);
  if (arrived_ == arrivals_ || (*thread.known)[agent_] < phase_) {
    report(Fault::kProtocol,
           "too many arrivals at {}, which counts {} a phase: {} arrives without knowing that "
           "phase {} is complete",
           name_, arrivals_, thread.describe(), arrived_ == arrivals_ ? phase_ : phase_ - 1);
  }
  expected_bytes_ += expect_bytes;
  if (expect_bytes < 0 || expected_bytes_ > kLargestCount) {
    report(Fault::kProtocol, "{} cannot count {} bytes", name_, expected_bytes_);
  }
  ++arrived_;
  complete_if_due(*thread.agents);
}

void Mbarrier::credit(const Accessor& copy, int64_t bytes) {
  require_initialised(copy, true);
  if ((*copy.known)[agent_] < phase_) {
    report(Fault::kProtocol,
           "wrong byte count at {}: {} more bytes may land in phase {}, which did not expect them",
           name_, bytes, phase_ - 1);
  }
  credited_bytes_ += bytes;
  complete_if_due(*copy.agents);
}

bool Mbarrier::test(const Accessor& thread, int64_t parity) const {
  require_initialised(thread, false);
  if (parity != 0 && parity != 1) {
    report(Fault::kProtocol, "{} waits at {} for the parity {}", thread.describe(), name_, parity);
  }
  if (std::cmp_equal(phase_ % 2, parity)) return false;
  if ((*thread.known)[agent_] + 1 < phase_) {
    report(Fault::kProtocol,
           "wrong phase at {}: {} waits for phase {} without knowing that phase {} is complete, so "
           "its wait may end a lap early",
           name_, thread.describe(), phase_ - 1, phase_ - 2);
  }
  return true;
}

void Mbarrier::publish_if_fenced(Agents& agents) {
  const FenceTimes& fences = agents.init_fences(init_.agent());
  is_public_ = !fences.empty() && fences.back() > init_.time;
}

std::string Mbarrier::describe() const {
  std::string text = fmt::format("phase {} of {}, which has {} of {} arrivals", phase_, name_,
                                 arrived_, arrivals_);
  if (expected_bytes_ == 0 && credited_bytes_ == 0) return text;
  return fmt::format("{} and {} of {} expected bytes", text, credited_bytes_, expected_bytes_);
}

void Mbarrier::require_initialised(const Accessor& user, bool needs_fence) const {
  if (is_public_) return;
  Agents& agents = *user.agents;
  if (user.unordered(init_) != 0) {
    report(Fault::kProtocol, "{} uses {} with no synchronisation after its initialisation by {}",
           user.describe(), name_, agents.describe(init_));
  }
  if (needs_fence && !user.is_fenced(init_, agents.init_fences(init_.agent()))) {
    report(Fault::kProtocol, "{} uses {}, but {} ran no fence to publish its initialisation",
           user.describe(), name_, agents.describe(init_));
  }
}

void Mbarrier::complete_if_due(const Agents& agents) {
  if (arrived_ < arrivals_ || credited_bytes_ != expected_bytes_) return;
  for (const Event& wait : std::exchange(waits_, {})) {
    if (gathered_[wait.agent()] >= wait.time) continue;
    report(Fault::kProtocol,
           "wrong phase at {}: phase {} may complete before {} has ended its wait, which would "
           "then miss its parity",
           name_, phase_, agents.describe(wait));
  }
  gathered_.advance(agent_, ++phase_);
  published_ = gathered_;
  arrived_ = expected_bytes_ = credited_bytes_ = 0;
}

}  // namespace tilewright::simulator
