#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "tilewright/log.h"

namespace tilewright {

/// Sends messages of that level and above to standard error. The variable TILEWRIGHT_LOG (debug,
/// info, warning or off) overrides the level.
void log_to_standard_error(LogLevel least);

bool is_logged(LogLevel level);
void write_log(LogLevel level, std::string_view message);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  if (is_logged(level)) write_log(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tilewright
