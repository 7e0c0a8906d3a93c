#pragma once

#include <string_view>

#include "ir/target.h"

namespace tilewright {

/// Zero if there is no driver. Creates no context.
int gpu_count();

/// Reads `--target`: auto, cuda, cuda:N or an architecture. Creates no context. Throws InputError
/// for another word, or for a GPU that is not there.
Target resolve_target(std::string_view name);

}  // namespace tilewright
