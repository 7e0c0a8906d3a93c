// Ways to reach a point of the design space from others. Each edits a list of decisions, and the
// rules are then run again, so that later decisions can follow an earlier one that changed.
#pragma once

#include "search/space/design_space.h"
#include "support/random.h"

namespace tilewright {

/// Takes each decision as `decisions` has it, by name. Where that choice is no longer offered it
/// takes the nearest in its numbers, or else the first. A name without a group holds for every
/// group that has no decision of its own by that name.
Chooser keeping(Decisions decisions);

/// Takes the decisions that `prefix` names as it has them, and the others at random. It gives the
/// same answer whenever it is asked the same question.
Chooser completing(Decisions prefix, std::uint64_t seed);

/// Changes one decision or a few, more often than not to a neighbouring option.
Decisions mutate(Path path, Random& random);

/// Takes each decision of `first`, or its namesake in `second`.
Decisions cross(Decisions first, const Decisions& second, Random& random);

}  // namespace tilewright
