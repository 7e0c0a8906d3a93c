#pragma once

#include <string>

#include "ir/program.h"

namespace tilewright {

/// What a program from `translate` computes, with positions for names. Databases are keyed by this
/// text, so any change to it must raise the version in its first line.
std::string canonical_text(const Program& program);

}  // namespace tilewright
