// Cutting a program into groups of statements that are scheduled independently. A kernel never
// spans two groups. Within one, the rules and their decisions say where kernels end.
#pragma once

#include <vector>

#include "ir/program.h"

namespace tilewright {

/// Consecutive statements of an unscheduled program, from `first` up to but without `end`.
struct StatementGroup {
  size_t first = 0;
  size_t end = 0;

  bool operator==(const StatementGroup&) const = default;
};

/// Cuts wherever no rule could join the statements on the two sides; and, to bound the size of a
/// group, where the fewest tensors pass. The groups are in order, and hold every statement.
std::vector<StatementGroup> partition_statements(const Program& program);

/// A group as a program of its own. What it takes from earlier groups is an input, and what later
/// ones read is an output. Its buffers are in the order of their first use.
Program program_of_group(const Program& program, StatementGroup group);

}  // namespace tilewright
