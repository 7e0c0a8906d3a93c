#include "search/measure/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>

namespace tilewright {
namespace {

constexpr size_t kMostLengthDigits = 9;

class SocketWait {
 public:
  explicit SocketWait(std::optional<Seconds> limit) : limit_(limit) {}

  /// Looks at the socket even if the time is up: this process may have been stopped meanwhile.
  void until(int socket, short events) const {
    pollfd wanted{.fd = socket, .events = events};
    while (true) {
      check_deadline();
      const Seconds left =
          limit_.value_or(Seconds::max()) - (std::chrono::steady_clock::now() - start_);
      const Seconds longest = Deadline::current().is_set() ? kDeadlineInterval : Seconds(1e6);
      const Seconds wait = std::clamp(left, Seconds(), longest);
      if (poll(&wanted, 1, static_cast<int>(std::ceil(wait.count() * 1e3))) > 0) return;
      if (limit_ && left <= Seconds()) fail<Timeout>("no answer within {:.3g} s", limit_->count());
    }
  }

 private:
  std::optional<Seconds> limit_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The bytes that a call of `send` or `recv` has moved; zero if it must be repeated.
size_t moved(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  throw Hangup("the connection closed");
}

/// Removes the first message from `bytes`, if all of it is there.
std::optional<std::string> take_message(std::string& bytes) {
  const size_t digits = std::min(bytes.find_first_not_of("0123456789"), bytes.size());
  if (digits == bytes.size() && digits <= kMostLengthDigits) return std::nullopt;
  if (digits == 0 || digits > kMostLengthDigits || bytes[digits] != ':') {
    throw ChannelError("what arrived is no message");
  }
  size_t length = 0;
  std::from_chars(bytes.data(), &bytes[digits], length);
  const size_t whole = digits + length + 2;
  if (bytes.size() < whole) return std::nullopt;
  std::string message = bytes.substr(digits + 1, length);
  bytes.erase(0, whole);
  return message;
}

}  // namespace

Channel::~Channel() { close(socket_); }

void Channel::send(std::string_view message, std::optional<Seconds> limit) const {
  const std::string bytes = fmt::format("{}:{},", message.size(), message);
  const SocketWait wait(limit);
  for (std::string_view rest = bytes; !rest.empty();) {
    wait.until(socket_, POLLOUT);
    rest.remove_prefix(
        moved(::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT)));
  }
}

std::string Channel::receive(std::optional<Seconds> limit) {
  const SocketWait wait(limit);
  std::array<char, 65536> piece;
  while (true) {
    if (std::optional<std::string> message = take_message(arrived_)) return std::move(*message);
    wait.until(socket_, POLLIN);
    arrived_.append(piece.data(), moved(recv(socket_, piece.data(), piece.size(), MSG_DONTWAIT)));
  }
}

}  // namespace tilewright
