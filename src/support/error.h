#pragma once

#include <fmt/format.h>

#include <source_location>
#include <string_view>
#include <utility>

#include "tilewright/error.h"

namespace tilewright {

/// A broken invariant: our fault, never the user's.
class Bug : public Error {
 public:
  using Error::Error;
};

/// Throws an exception of type E with a formatted message.
template <typename E, typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

/// Refuses a scheduling step, or a schedule.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail<ScheduleError>(format, std::forward<Args>(args)...);
}

[[noreturn]] void bug(std::string_view what,
                      std::source_location where = std::source_location::current());

/// Checks an invariant, in every build.
inline void ensure(bool holds, std::string_view invariant,
                   std::source_location where = std::source_location::current()) {
  if (!holds) bug(invariant, where);
}

}  // namespace tilewright
