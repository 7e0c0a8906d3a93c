#include "cli/progress.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "cli/output.h"
#include "support/log.h"

namespace tilewright::cli {
namespace {

/// Leaves the cursor at the start, so that a warning overwrites the line.
constexpr const char* kEraseRest = "\x1b[K\r";

std::atomic<bool> interrupted = false;

/// A second Ctrl-C ends the process at once.
void note_interrupt(int /*signal*/) {
  interrupted = true;
  std::signal(SIGINT, SIG_DFL);
}

}  // namespace

ProgressLine::ProgressLine(Workload workload)
    : workload_(std::move(workload)),
      redraws_(isatty(STDERR_FILENO) != 0 && !is_logged(LogLevel::kDebug)),
      earlier_handler_(std::signal(SIGINT, note_interrupt)) {
  // A shell has its background jobs ignore Ctrl-C.
  if (earlier_handler_ == SIG_IGN) std::signal(SIGINT, SIG_IGN);
}

ProgressLine::~ProgressLine() {
  std::signal(SIGINT, earlier_handler_);
  if (redraws_) std::fputs(kEraseRest, stderr);
}

bool ProgressLine::update(const Progress& progress) {
  std::string line = fmt::format("{:5.1f} s  trial {}", progress.elapsed.count(), progress.trials);
  if (progress.failed > 0) line += fmt::format(" ({} failed)", progress.failed);
  if (progress.best_microseconds) {
    line += "  best " + describe_time(workload_, *progress.best_microseconds);
  }
  if (redraws_) {
    std::fputs((line + kEraseRest).c_str(), stderr);
  } else if (progress.best_microseconds != shown_best_) {
    log(LogLevel::kInfo, "{}", line);
  }
  shown_best_ = progress.best_microseconds;
  return !interrupted;
}

void exit_if_interrupted() {
  if (interrupted) std::raise(SIGINT);
}

}  // namespace tilewright::cli
