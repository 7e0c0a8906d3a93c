#include "search/measure/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>

namespace tilewright {
namespace {

constexpr size_t kMostLengthDigits = 9;

class Deadline {
 public:
  explicit Deadline(std::optional<Seconds> limit) : limit_(limit) {}

  /// Looks at the socket even if the time is up: this process may have been stopped meanwhile.
  void await(int socket, short events) const {
    pollfd wanted{.fd = socket, .events = events};
    while (true) {
      const int wait = milliseconds_left();
      if (poll(&wanted, 1, wait) > 0) return;
      if (limit_ && wait == 0) fail<Timeout>("no answer within {:.3g} s", limit_->count());
    }
  }

 private:
  int milliseconds_left() const {
    if (!limit_) return -1;
    const Seconds left = *limit_ - (std::chrono::steady_clock::now() - start_);
    return static_cast<int>(std::clamp(std::ceil(left.count() * 1e3), 0.0, 1e9));
  }

  std::optional<Seconds> limit_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The bytes that a call of `send` or `recv` has moved; zero if it must be repeated.
size_t moved(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  throw ChannelError("the connection closed");
}

/// Removes the first message from `bytes`, if all of it is there.
std::optional<Message> take_message(std::string& bytes) {
  std::vector<std::string_view> fields;
  std::string_view rest = bytes;
  while (!rest.starts_with('\n')) {
    const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
    if (digits == rest.size() && digits <= kMostLengthDigits) return std::nullopt;
    if (digits == 0 || digits > kMostLengthDigits || rest[digits] != ':') {
      throw ChannelError("what arrived is no message");
    }
    size_t length = 0;
    std::from_chars(&rest.front(), &rest[digits], length);
    rest.remove_prefix(digits + 1);
    if (rest.size() < length) return std::nullopt;
    fields.push_back(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  Message message;
  for (const std::string_view field : fields) message.put(field);
  bytes.erase(0, bytes.size() - rest.size() + 1);
  return message;
}

}  // namespace

std::string Message::text() {
  if (at_end()) throw ChannelError("a message lacks a field");
  return fields_[next_++];
}

bool Message::flag() {
  const std::string field = text();
  if (field != "true" && field != "false") throw ChannelError("a message lacks a flag");
  return field == "true";
}

void Message::put_numbers(std::span<const std::int64_t> numbers) {
  put(numbers.size());
  for (const std::int64_t number : numbers) put(number);
}

std::vector<std::int64_t> Message::numbers() {
  std::vector<std::int64_t> numbers;
  for (auto left = number<size_t>(); left > 0; --left) numbers.push_back(number<std::int64_t>());
  return numbers;
}

Channel::~Channel() { close(socket_); }

void Channel::send(const Message& message, std::optional<Seconds> limit) const {
  std::string bytes;
  for (const std::string& field : message.fields()) {
    bytes += fmt::format("{}:", field.size());
    bytes += field;
  }
  bytes += '\n';

  const Deadline deadline(limit);
  for (std::string_view rest = bytes; !rest.empty();) {
    deadline.await(socket_, POLLOUT);
    rest.remove_prefix(
        moved(::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT)));
  }
}

Message Channel::receive(std::optional<Seconds> limit) {
  const Deadline deadline(limit);
  std::array<char, 65536> piece;
  while (true) {
    if (std::optional<Message> message = take_message(arrived_)) return std::move(*message);
    deadline.await(socket_, POLLIN);
    arrived_.append(piece.data(), moved(recv(socket_, piece.data(), piece.size(), MSG_DONTWAIT)));
  }
}

}  // namespace tilewright
