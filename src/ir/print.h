// The loop IR as text, for people. Nothing parses it.
#pragma once

#include <string>

#include "ir/program.h"

namespace tilewright {

std::string to_string(const Program& program);

}  // namespace tilewright
