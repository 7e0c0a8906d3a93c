#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>

#include "support/printable.h"

namespace tilewright {
namespace {

/// Nothing stands for "off".
using Threshold = std::optional<LogLevel>;

Threshold from_environment(Threshold otherwise) {
  const char* name = std::getenv("TILEWRIGHT_LOG");
  if (name == nullptr) return otherwise;
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  if (level <= spdlog::level::debug) return LogLevel::kDebug;
  if (level == spdlog::level::info) return LogLevel::kInfo;
  return level == spdlog::level::warn ? Threshold(LogLevel::kWarning) : std::nullopt;
}

LogSink standard_error() {
  // Not in spdlog's registry, which belongs to the application.
  const auto logger = std::make_shared<spdlog::logger>(
      "tilewright", std::make_shared<spdlog::sinks::stderr_sink_st>());
  logger->set_pattern("%v");
  return [logger](LogLevel /*level*/, std::string_view message) {
    logger->log(spdlog::level::info, spdlog::string_view_t(message.data(), message.size()));
  };
}

class Log {
 public:
  Log() { restore(); }

  void restore() { send_to(standard_error(), from_environment(std::nullopt)); }

  void send_to(LogSink sink, Threshold least) {
    const std::scoped_lock lock(mutex_);
    sink_ = std::move(sink);
    least_ = least;
  }

  bool takes(LogLevel level) const {
    const Threshold least = least_;
    return least && level >= *least;
  }

  void write(LogLevel level, std::string_view message) {
    const std::scoped_lock lock(mutex_);
    try {
      if (takes(level)) sink_(level, printable(message));
    } catch (...) {  // NOLINT(bugprone-empty-catch): a failing sink must not cost a search.
    }
  }

 private:
  std::mutex mutex_;
  LogSink sink_;
  std::atomic<Threshold> least_;
};

Log& the_log() {
  // Never destroyed, since the application's static objects may call us at exit.
  static Log& instance = *new Log;
  return instance;
}

}  // namespace

void set_log_sink(LogSink sink, LogLevel least) {
  if (sink) {
    the_log().send_to(std::move(sink), least);
  } else {
    the_log().restore();
  }
}

void log_to_standard_error(LogLevel least) {
  the_log().send_to(standard_error(), from_environment(least));
}

bool is_logged(LogLevel level) { return the_log().takes(level); }

void write_log(LogLevel level, std::string_view message) { the_log().write(level, message); }

}  // namespace tilewright
