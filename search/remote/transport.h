// What carries messages between the driver of a Ray cluster and its members. docs/tuning.md is the
// guide.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "search/evolve/budget.h"

namespace tilewright::remote {

/// A member is one device, served by a `Member` in a process of its own. Each first greets the
/// driver, and then answers one slice at a time. Destroying the transport ends them.
class Transport {
 public:
  struct Event {
    enum class Kind : std::uint8_t { kGreeted, kAnswered, kLost };

    Kind kind{};
    /// Tells it from the others, also for people.
    std::string member;
    /// The message, or why the member was lost. Nothing more is heard of one that was.
    std::string text;
  };

  virtual ~Transport() = default;

  /// How many members have been started, and have neither greeted nor been lost.
  virtual std::int64_t starting() = 0;
  /// Nothing if nothing happens within `wait`.
  virtual std::optional<Event> next(Seconds wait) = 0;
  virtual void send(const std::string& member, const std::string& slice) = 0;
  /// Asks the member to answer now, with what it has.
  virtual void interrupt(const std::string& member) = 0;
  /// Frees the device of a member that owes nothing. Nothing more is heard of it.
  virtual void dismiss(const std::string& member) = 0;
};

}  // namespace tilewright::remote
