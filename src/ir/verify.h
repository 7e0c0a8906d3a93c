#pragma once

#include "ir/program.h"

namespace tilewright {

/// Throws Bug, naming the node and the rule, unless a program is well formed: every variable is in
/// scope and defined once, ids are unique, ranks and types agree, and each block's target is
/// indexed by its spatial iterators. Whether the schedule is legal, or fits a target, is not
/// checked here.
void verify(const Program& program);

}  // namespace tilewright
