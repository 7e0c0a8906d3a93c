#include "search/space/rejections.h"

#include <algorithm>

#include "support/map_to_vector.h"
#include "support/numerals.h"
#include "support/text.h"

namespace tilewright {

void Rejections::add(std::string_view reason, std::int64_t count) {
  const std::string_view line = reason.substr(0, reason.find('\n'));
  const std::scoped_lock lock(mutex_);
  Rejection& group = by_pattern_[split_numerals(line).pattern];
  if (group.count == 0) group.reason = line;
  group.count += count;
}

std::vector<Rejection> Rejections::counted() const {
  const std::scoped_lock lock(mutex_);
  std::vector groups = map_to_vector(by_pattern_, [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(groups, std::greater{}, &Rejection::count);
  return groups;
}

std::string to_string(const std::vector<Rejection>& rejections) {
  return join(rejections, "", [](const Rejection& group) {
    return fmt::format("\n{:>7} x {}", group.count, group.reason);
  });
}

}  // namespace tilewright
