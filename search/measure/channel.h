// Messages between the measurer and its worker.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace tilewright {

/// The other end has gone, or what it sent is no message.
class ChannelError : public Error {
 public:
  using Error::Error;
};

/// The other end took too long.
class Timeout : public ChannelError {
 public:
  using ChannelError::ChannelError;
};

/// A list of fields, each of any bytes, that is read in the order in which it was written.
class Message {
 public:
  template <typename... Fields>
  static Message of(const Fields&... fields) {
    Message message;
    message.put(fields...);
    return message;
  }

  /// Each is text, a number or a bool.
  template <typename... Fields>
  void put(const Fields&... fields) {
    (fields_.push_back(fmt::format("{}", fields)), ...);
  }
  void put_numbers(std::span<const std::int64_t> numbers);

  /// These throw ChannelError if the next field is missing, or is not of that kind.
  std::string text();
  bool flag();
  std::vector<std::int64_t> numbers();
  template <typename Number>
  Number number() {
    const std::string field = text();
    const char* end = field.data() + field.size();
    Number value{};
    const auto [stop, error] = std::from_chars(field.data(), end, value);
    if (error != std::errc{} || stop != end) throw ChannelError("a message lacks a number");
    return value;
  }

  bool at_end() const { return next_ == fields_.size(); }
  const std::vector<std::string>& fields() const { return fields_; }

 private:
  std::vector<std::string> fields_;
  size_t next_ = 0;
};

using Seconds = std::chrono::duration<double>;

/// One end of a stream socket, which it closes. A field travels as its length, a colon and its
/// bytes, and a newline ends the message: `5:ready\n`.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int socket() const { return socket_; }

  /// These throw ChannelError, and never raise SIGPIPE. Without a limit, they wait for ever.
  void send(const Message& message, std::optional<Seconds> limit = {}) const;
  Message receive(std::optional<Seconds> limit = {});

 private:
  int socket_;
  /// Bytes that have arrived, but are not yet a whole message.
  std::string arrived_;
};

}  // namespace tilewright
