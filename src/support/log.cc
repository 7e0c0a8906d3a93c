#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>

namespace tilewright {
namespace {

spdlog::level::level_enum to_spdlog(LogLevel level) {
  switch (level) {
    case LogLevel::kDebug:
      return spdlog::level::debug;
    case LogLevel::kInfo:
      return spdlog::level::info;
    case LogLevel::kWarning:
      return spdlog::level::warn;
    case LogLevel::kOff:
      break;
  }
  return spdlog::level::off;
}

spdlog::level::level_enum overridden(LogLevel level) {
  const char* forced = std::getenv("TILEWRIGHT_LOG");
  return forced != nullptr ? spdlog::level::from_str(forced) : to_spdlog(level);
}

// Not in spdlog's registry, which belongs to the application.
spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("tilewright", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    made.set_level(overridden(LogLevel::kOff));
    return made;
  }();
  return instance;
}

}  // namespace

void set_log_level(LogLevel level) { logger().set_level(overridden(level)); }

bool is_logged(LogLevel level) { return logger().should_log(to_spdlog(level)); }

void write_log(LogLevel level, std::string_view message) {
  logger().log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
}

}  // namespace tilewright
