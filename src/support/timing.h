// How a kernel's run ended, and how long it took: what the measurer reports and the database
// stores.
#pragma once

#include <cstdint>
#include <optional>

namespace tilewright {

enum class Status : std::uint8_t { kRight, kWrong, kFaulted, kTimedOut };

struct Timing {
  /// The median time of a launch.
  double microseconds = 0;
  /// The noise of that figure, as a fraction of it.
  double spread = 0;
  /// From a race: the time of a launch that follows an unrelated kernel, and not a copy of itself,
  /// behind which it could hide its start. It is not stored.
  std::optional<double> apart;

  double apart_or_not() const { return apart.value_or(microseconds); }
};

}  // namespace tilewright
