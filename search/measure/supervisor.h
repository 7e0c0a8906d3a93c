#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <variant>

#include "search/measure/process.h"
#include "search/measure/protocol.h"

namespace tilewright {

/// Keeps a worker running, and replaces it after any failure: a kernel that was merely wrong may
/// still have overwritten the operands or the reference.
class Supervisor {
 public:
  /// `device` is a `device_name`.
  Supervisor(std::filesystem::path executable, std::string device)
      : executable_(std::move(executable)), device_(std::move(device)) {}

  /// Gets a worker going for the next `prepare`. Neither waits for it.
  void warm_up();
  void prepare(protocol::Setup setup);
  /// Also comes before a `prepare`, and does not wait.
  void preview(protocol::Preview preview);

  /// An entry that fails gets its status, and the batch is held again among the others. Entries
  /// that `have_passed` before are excused one fault or hang each. A worker that is killed from
  /// outside, or lost while idle, is replaced at no entry's cost. Throws RaceInterrupted; or Error,
  /// for a lasting failure that is no entry's, such as a workload too large for the card.
  Race hold(protocol::Batch batch, bool have_passed = false);

 private:
  struct Blame {
    int owner = 0;
    protocol::Failure failure;
    bool was_killed = false;
  };

  enum class Phase : std::uint8_t { kOpened, kPreparing, kReady };

  void start();
  void post(std::string_view request);
  /// Gives a Blame only if the worker was killed.
  std::optional<Blame> await_ready();
  std::variant<Race, Blame> attempt(protocol::Batch& batch);
  /// Runs an exchange with the worker. If that fails, the worker is gone on return.
  template <typename Exchange>
  std::optional<Blame> supervise(Exchange exchange);
  /// Follows the worker's steps up to its answer.
  template <typename Answer>
  Answer await();

  std::filesystem::path executable_;
  std::string device_;
  std::optional<protocol::Setup> setup_;
  std::unique_ptr<Process> worker_;
  Phase phase_ = Phase::kOpened;
  protocol::Step step_;
};

}  // namespace tilewright
