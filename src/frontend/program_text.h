#pragma once

#include <string>
#include <string_view>

#include "tilewright/workload.h"

namespace tilewright {

/// Whether a decoded text is meant as a program, rather than as presets.
bool is_program(std::string_view text);

/// Reads a program from decoded text, in which `sizes` first replace the definitions of those
/// names. Throws InputError, with the line and the column.
Workload parse_program(std::string text, const NamedSizes& sizes = {});

}  // namespace tilewright
