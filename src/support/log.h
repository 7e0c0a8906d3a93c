#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

namespace tilewright {

enum class LogLevel : std::uint8_t { kDebug, kInfo, kWarning, kOff };

/// Sets the least level that reaches standard error. It starts as kOff: a library prints nothing
/// unasked. The variable TILEWRIGHT_LOG (debug, info, warning or off) overrides both.
void set_log_level(LogLevel level);

bool is_logged(LogLevel level);
void write_log(LogLevel level, std::string_view message);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (is_logged(level)) write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tilewright
