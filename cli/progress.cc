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

constexpr std::array kEndingSignals{SIGINT, SIGTERM};
/// Zero until one has come.
std::atomic<int> ending_signal = 0;

void note_signal(int signal) {
  ending_signal = signal;
  std::signal(signal, SIG_DFL);
}

}  // namespace

ProgressLine::ProgressLine(Workload workload, Peaks peaks, std::string label)
    : workload_(std::move(workload)),
      peaks_(peaks),
      label_(std::move(label)),
      redraws_(label_.empty() && isatty(STDERR_FILENO) != 0 && !is_logged(LogLevel::kDebug)) {}

ProgressLine::~ProgressLine() {
  if (redraws_) std::fputs(kEraseRest, stderr);
}

void ProgressLine::update(const Progress& progress) {
  std::string line =
      fmt::format("{}{:5.1f} s  trial {}", label_, progress.elapsed.count(), progress.trials);
  if (progress.failed > 0) line += fmt::format(" ({} failed)", progress.failed);
  if (progress.best_microseconds) {
    line += "  best " + describe_time(workload_, peaks_, *progress.best_microseconds);
  }
  if (redraws_) {
    std::fputs((line + kEraseRest).c_str(), stderr);
  } else if (progress.best_microseconds != shown_best_) {
    log(LogLevel::kInfo, "{}", line);
  }
  shown_best_ = progress.best_microseconds;
}

Interruption::Interruption() {
  for (size_t i = 0; i < kEndingSignals.size(); ++i) {
    earlier_handlers_[i] = std::signal(kEndingSignals[i], note_signal);
    // A shell has its background jobs ignore Ctrl-C.
    if (earlier_handlers_[i] == SIG_IGN) std::signal(kEndingSignals[i], SIG_IGN);
  }
}

Interruption::~Interruption() {
  for (size_t i = 0; i < kEndingSignals.size(); ++i)
    std::signal(kEndingSignals[i], earlier_handlers_[i]);
}

bool Interruption::is_asked() { return ending_signal != 0; }

void Interruption::exit_if_asked() {
  if (is_asked()) std::raise(ending_signal);
}

}  // namespace tilewright::cli
