#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "simulate/simulate.h"

namespace tilewright {

/// Passes if simulating the plan ends in this fault, with a message that holds the regular
/// expression `pattern`.
inline ::testing::AssertionResult reports(Fault fault, const std::string& pattern,
                                          const kir::Plan& plan,
                                          const std::vector<Tensor>& inputs = {}) {
  try {
    simulate(plan, inputs);
  } catch (const SimulationError& error) {
    const bool matches = ::testing::Value(error.what(), ::testing::ContainsRegex(pattern));
    return ::testing::AssertionResult(matches && error.fault() == fault)
           << "fault " << static_cast<int>(error.fault()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "no fault is reported";
}

}  // namespace tilewright
