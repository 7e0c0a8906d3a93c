// The two ways in which a rule takes a decision. The first option is the default schedule's.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tilewright/schedule.h"

namespace tilewright {

/// Samples among the `options` that `fits` accepts. The trace records the decision even if one is
/// left. Throws ScheduleError if none is.
template <typename Fits>
std::int64_t sample_fitting(Schedule& schedule, std::string_view name,
                            std::vector<std::int64_t> options, Fits fits) {
  std::erase_if(options, [&](std::int64_t option) { return !fits(option); });
  return schedule.sample_categorical(name, options);
}

/// Samples among numbers, words or scopes, but takes no decision if there is just one option.
template <typename T>
T sample_if_several(Schedule& schedule, std::string_view name, const std::vector<T>& options) {
  if (options.size() == 1) return options[0];
  std::vector<std::string> words;
  for (const T& option : options) {
    if constexpr (std::is_same_v<T, std::string>) {
      words.push_back(option);
    } else {
      using std::to_string;
      words.emplace_back(to_string(option));
    }
  }
  return options[schedule.sample_branch(name, words)];
}

}  // namespace tilewright
