// A launch plan and its kernels as text, for people. Nothing parses it.
#pragma once

#include <string>

#include "ir/plan.h"

namespace tilewright::kir {

std::string to_string(const Plan& plan);

}  // namespace tilewright::kir
