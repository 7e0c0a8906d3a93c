// Messages between the measurer and its worker.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/deadline.h"
#include "support/error.h"

namespace tilewright {

/// The other end has gone, or what it sent is no message.
class ChannelError : public Error {
 public:
  using Error::Error;
};

/// The other end has closed the channel.
class Hangup : public ChannelError {
 public:
  using ChannelError::ChannelError;
};

/// The other end took too long.
class Timeout : public ChannelError {
 public:
  using ChannelError::ChannelError;
};

/// One end of a stream socket, which it closes. A message is any bytes, and travels as a netstring:
/// `5:ready,`.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int socket() const { return socket_; }

  /// These throw ChannelError or Interrupted, and never raise SIGPIPE.
  void send(std::string_view message, std::optional<Seconds> limit = {}) const;
  std::string receive(std::optional<Seconds> limit = {});

 private:
  int socket_;
  /// Bytes that have arrived, but are not yet a whole message.
  std::string arrived_;
};

}  // namespace tilewright
