#pragma once

#include <fmt/format.h>

#include <utility>

#include "simulate/simulate.h"

namespace tilewright::simulator {

/// Ends the simulation. Callers on the way out add the warp, the CTA and the kernel.
template <typename... Args>
[[noreturn]] void report(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw SimulationError(fault, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tilewright::simulator
