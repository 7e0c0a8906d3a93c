#pragma once

#include <array>
#include <optional>
#include <string>

#include "database/records.h"
#include "tilewright/tune.h"

namespace tilewright::cli {

/// Follows one search on standard error: as a line that is redrawn on a terminal, and elsewhere as
/// a line for each improvement.
class ProgressLine {
 public:
  /// A `label` tells it from other searches that run meanwhile. Such a line is never redrawn.
  ProgressLine(Workload workload, Peaks peaks, std::string label);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void update(const Progress& progress);

 private:
  Workload workload_;
  Peaks peaks_;
  std::string label_;
  bool redraws_;
  std::optional<double> shown_best_;
};

/// While it lives, Ctrl-C or SIGTERM only asks for an end. A second one ends the process at once.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool is_asked();
  /// Ends the process as the signal would have, so that a shell's loop ends too.
  static void exit_if_asked();

 private:
  std::array<void (*)(int), 2> earlier_handlers_{};
};

}  // namespace tilewright::cli
