#pragma once

#include <string>

#include "ir/plan.h"

namespace tilewright {

/// The plan's kernels as one CUDA C++ file that needs no header. Each is `extern "C"`, under its
/// name in the plan. Equal plans give equal text.
std::string print_cuda(const kir::Plan& plan);

}  // namespace tilewright
