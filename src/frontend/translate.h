#pragma once

#include <string_view>

#include "ir/program.h"

namespace tilewright {

/// Checks a program's text and turns it into unscheduled loop nests. Throws syntax::SourceError.
///
/// Each block has a nest of its own, with the spatial iterators first, and is named after the
/// buffer that it writes. A reduction accumulates into an f32 or i32 temporary; unless that is the
/// `let` itself, a second block rounds or copies it. What no output needs is left out.
Program translate(std::string_view text);

}  // namespace tilewright
