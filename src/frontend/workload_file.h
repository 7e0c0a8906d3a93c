#pragma once

#include <span>
#include <string>
#include <vector>

#include "tilewright/workload.h"

namespace tilewright {

/// A distinct workload, and how often its source named it.
struct Task {
  Workload workload;
  int64_t count = 1;
};

/// Reads a WORKLOAD as a command line gives it: a preset and its `key=value` words, a `.tw` file
/// and its `NAME=value` overrides, or a list with one preset a line. Throws InputError.
std::vector<Task> read_workloads(std::span<const std::string> words);

}  // namespace tilewright
