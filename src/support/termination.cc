#include "support/termination.h"

#include <atomic>
#include <csignal>

#include "support/error.h"

namespace tilewright {
namespace {

std::atomic<int> deferred_signal = 0;

}  // namespace

DeferredTermination::DeferredTermination() {
  struct sigaction noting{};
  noting.sa_handler = [](int signal) { deferred_signal = signal; };
  noting.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ}) {
    struct sigaction before{};
    if (sigaction(signal, nullptr, &before) != 0 || before.sa_handler != SIG_DFL) continue;
    sigaction(signal, &noting, nullptr);
    signals_.push_back(signal);
  }
}

DeferredTermination::~DeferredTermination() {
  for (const int signal : signals_) std::signal(signal, SIG_DFL);
  for (const int signal : signals_) {
    if (signal == deferred_signal) std::raise(signal);
  }
}

void throw_if_terminating() {
  if (deferred_signal != 0) fail<Error>("interrupted by signal {}", deferred_signal.load());
}

}  // namespace tilewright
