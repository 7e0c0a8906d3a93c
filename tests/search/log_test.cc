#include "support/log.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <stdexcept>

#include "support/parallel.h"

namespace tilewright {
namespace {

TEST(LogSink, GetsItsLevelsFromOneThreadAtATimeUntilItIsReplaced) {
  unsetenv("TILEWRIGHT_LOG");
  std::vector<std::string> lines;
  set_log_sink([&](LogLevel, std::string_view line) { lines.emplace_back(line); });
  log(LogLevel::kDebug, "too fine");
  in_parallel(400, 4, [](size_t) { log(LogLevel::kWarning, "{}", "50% of {}"); });
  set_log_sink([](LogLevel, std::string_view) { throw std::runtime_error("full"); });
  log(LogLevel::kWarning, "lost");

  set_log_sink({});
  ::testing::internal::CaptureStderr();
  log(LogLevel::kWarning, "unasked");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(lines, std::vector<std::string>(400, "50% of {}"));
}

}  // namespace
}  // namespace tilewright
