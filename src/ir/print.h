// The loop IR as text, for people. Nothing parses it.
#pragma once

#include <string>

#include "ir/program.h"

namespace tilewright {

/// `free_mark` is put before a variable that no loop or size of the program declares.
std::string to_string(const Program& program, std::string free_mark = "?");

}  // namespace tilewright
