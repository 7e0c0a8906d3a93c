#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tilewright/workload.h"

namespace tilewright {

/// Whether a decoded text is meant as a program, rather than as presets.
bool is_program(std::string_view text);

/// Reads a program from decoded text, in which each `NAME=value` of `overrides` first replaces the
/// definition of that size. Throws InputError, with the line and the column.
Workload parse_program(std::string text, std::span<const std::string> overrides = {});

}  // namespace tilewright
