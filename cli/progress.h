#pragma once

#include <optional>

#include "tilewright/tune.h"

namespace tilewright::cli {

/// Follows one search on standard error: as a line that is redrawn on a terminal, and elsewhere as
/// a line for each improvement. While it lives, Ctrl-C asks the search to end.
class ProgressLine {
 public:
  explicit ProgressLine(Workload workload);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  /// Returns whether the search should go on.
  bool update(const Progress& progress);

 private:
  Workload workload_;
  bool redraws_;
  std::optional<double> shown_best_;
  void (*earlier_handler_)(int);
};

/// Ends the process as Ctrl-C would have, if it was pressed, so that a shell's loop ends too.
void exit_if_interrupted();

}  // namespace tilewright::cli
