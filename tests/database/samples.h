#pragma once

#include <vector>

#include "database/records.h"

namespace tilewright {

inline const Subject kOnH100{"canonical", "workload", "sm_90", "H100"};
inline const Subject kOnH200{"canonical", "workload", "sm_90", "H200"};

inline Trial right_in(double microseconds) {
  return {.status = Status::kRight, .time = Timing{microseconds, 0.01}, .trace = "{}"};
}

inline std::vector<double> times_of(const std::vector<Winner>& winners) {
  std::vector<double> times;
  times.reserve(winners.size());
  for (const Winner& winner : winners) times.push_back(winner.time.microseconds);
  return times;
}

}  // namespace tilewright
