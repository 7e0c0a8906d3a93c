#pragma once

#include <cstdint>

namespace tilewright {

/// The first number in [begin, end) at which a condition that then stays true holds; else `end`.
template <typename Condition>
std::int64_t first_where(std::int64_t begin, std::int64_t end, const Condition& holds) {
  while (begin < end) {
    const std::int64_t middle = begin + ((end - begin) / 2);
    if (holds(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

}  // namespace tilewright
