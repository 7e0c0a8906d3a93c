#pragma once

#include "ir/program.h"

namespace tilewright {

/// Whether an output of the unscheduled program may be the very memory of an input. It may if each
/// of the input's elements is read only to compute that same element of the output, since no
/// schedule can then write one before reading it.
bool may_run_in_place(const Program& program, BufferId input, BufferId output);

/// Sets Buffer::may_alias on both buffers of each such pair.
Program with_aliases_marked(Program program);

}  // namespace tilewright
