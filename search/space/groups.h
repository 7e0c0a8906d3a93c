// A program's design space is the product of those of its groups (rules/statement_groups.h). Each
// is derived and ranked alone, as a small program, and equal groups take the same decisions. Their
// traces are then joined into one of the whole program, which replays like any other.
#pragma once

#include <span>
#include <vector>

#include "search/space/design_space.h"

namespace tilewright {

/// The groups of a program that differ only in their names.
struct GroupKind {
  /// That of the last of them.
  DesignSpace space;
  /// The position of the first statement of each.
  std::vector<size_t> starts;
};

/// From the program's end to its start. A space that is not divisible, or has one group, is its own
/// only kind.
std::vector<GroupKind> group_kinds(const DesignSpace& space);

/// Whether there is just one group.
bool is_undivided(std::span<const GroupKind> kinds);

/// The trace of the whole program, from one for each kind.
Trace join_traces(std::span<const GroupKind> kinds, std::span<const Trace> traces);

}  // namespace tilewright
