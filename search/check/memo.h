#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "search/check/influence.h"

namespace tilewright::oracle {

/// The elements of one buffer that have been computed, by their row-major positions.
class Memo {
 public:
  /// Null if it is not there. Valid until the next `clear`.
  const MarkedValue* find(int64_t position) {
    if (position / kPage != last_number_) {
      const auto found = pages_.find(position / kPage);
      if (found == pages_.end()) return nullptr;
      last_number_ = found->first;
      last_ = &found->second;
    }
    return ((last_->known >> (position % kPage)) & 1) != 0 ? &last_->values[position % kPage]
                                                           : nullptr;
  }

  void insert(int64_t position, const MarkedValue& value) {
    if (position / kPage != last_number_) {
      last_number_ = position / kPage;
      last_ = &pages_[last_number_];
    }
    last_->known |= 1U << (position % kPage);
    last_->values[position % kPage] = value;
  }

  void clear() {
    pages_.clear();
    last_number_ = -1;
  }

  size_t bytes() const { return pages_.size() * sizeof(Page); }

 private:
  static constexpr int64_t kPage = 16;
  struct Page {
    std::uint32_t known = 0;
    std::array<MarkedValue, kPage> values;
  };

  std::unordered_map<int64_t, Page> pages_;
  int64_t last_number_ = -1;
  Page* last_ = nullptr;
};

}  // namespace tilewright::oracle
