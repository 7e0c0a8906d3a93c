#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/program.h"

namespace tilewright {

/// Sets the allowance of that name. Throws InputError if there is none.
void grant(Allowances& allowances, std::string_view name);

/// Those that are set, always in the same order.
std::vector<std::string> names_of(const Allowances& allowances);

}  // namespace tilewright
