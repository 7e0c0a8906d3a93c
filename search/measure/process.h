#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "search/measure/channel.h"

namespace tilewright {

/// The worker's executable: TILEWRIGHT_WORKER if that is set, else the one beside the library
/// or the program that holds this code, else the one that was installed with it.
std::filesystem::path find_worker();

/// A child process, with a channel as its standard input. It starts afresh, since a fork would
/// inherit a CUDA context that it cannot use, and in a group of its own, which Ctrl-C does not
/// reach. Its standard output goes nowhere.
class Process {
 public:
  /// Throws Error if it cannot be started.
  explicit Process(const std::filesystem::path& executable);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Channel& channel() { return *channel_; }

  struct End {
    /// Such as "exited with status 3".
    std::string description;
    /// Whether by a signal that no code of its own raises, as `kill` and the OOM killer send.
    bool was_killed = false;
  };

  /// Kills it without waiting, so that several can end at once.
  void kill() const;
  /// Kills it, and waits until it has gone and so has left the GPU. Returns how it ended, unless
  /// the application reaps its children itself.
  std::optional<End> stop();

 private:
  std::unique_ptr<Channel> channel_;
  pid_t id_ = 0;
};

}  // namespace tilewright
