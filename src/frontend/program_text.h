#pragma once

#include <string>
#include <string_view>

#include "tilewright/workload.h"

namespace tilewright {

/// Whether a decoded text is meant as a program, rather than as presets.
bool is_program(std::string_view text);

/// Reads a program from decoded text, in which `sizes` first replace the definitions of those
/// names. Throws InputError, with the line, counted from `first_line`, and the column.
Workload parse_program(std::string text, const NamedSizes& sizes = {}, std::int64_t first_line = 1);

}  // namespace tilewright
