#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "database/records.h"

namespace tilewright {

/// Counts why candidates were dropped. Safe to share between threads.
class Rejections {
 public:
  /// Only the first line of `reason` is kept.
  void add(std::string_view reason, std::int64_t count = 1);
  /// The most frequent first.
  std::vector<Rejection> counted() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Rejection> by_pattern_;
};

/// Indented lines, each led by a line break, to follow a heading.
std::string to_string(const std::vector<Rejection>& rejections);

}  // namespace tilewright
