// A launch plan and its kernels as text, for people. Nothing parses it.
#pragma once

#include <map>
#include <string>

#include "ir/plan.h"

namespace tilewright::kir {

std::string to_string(const Plan& plan);

/// The names of variables that are declared around a part of a kernel. Any other goes by its own.
using OuterNames = std::map<const void*, std::string>;
std::string to_string(const Stmt& stmt, const OuterNames& names);
std::string to_string(const Expr& expr, const OuterNames& names);

}  // namespace tilewright::kir
