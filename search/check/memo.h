#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "search/check/influence.h"

namespace tilewright::oracle {

/// The elements of one buffer that have been computed, by their row-major positions.
class Memo {
 public:
  /// Null if it is not there. Valid until the next `clear`.
  const MarkedValue* find(int64_t position) {
    const auto [number, place] = page_and_place(position);
    if (number != last_number_) {
      const auto found = pages_.find(number);
      last_number_ = number;
      last_ = found == pages_.end() ? nullptr : &found->second;
    }
    return last_ != nullptr && ((last_->known >> place) & 1) != 0 ? &last_->values[place] : nullptr;
  }

  void insert(int64_t position, const MarkedValue& value) {
    const auto [number, place] = page_and_place(position);
    if (number != last_number_ || last_ == nullptr) {
      last_number_ = number;
      last_ = &pages_[number];
    }
    last_->known |= 1U << place;
    last_->values[place] = value;
  }

  /// Makes pages of elements that lie `stride` apart, as a sum down a column reads them.
  void set_stride(int64_t stride) {
    if (stride == stride_) return;
    const std::unordered_map<int64_t, Page> old = std::move(pages_);
    clear();
    const int64_t old_stride = std::exchange(stride_, stride);
    for (const auto& [number, page] : old) {
      const int64_t first = (number / old_stride * kPage * old_stride) + (number % old_stride);
      for (int64_t place = 0; place < kPage; ++place) {
        if (((page.known >> place) & 1) != 0)
          insert(first + (place * old_stride), page.values[place]);
      }
    }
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

  std::pair<int64_t, int64_t> page_and_place(int64_t position) const {
    if (stride_ == 1) return {position / kPage, position % kPage};
    const int64_t row = position / stride_;
    return {(row / kPage * stride_) + (position % stride_), row % kPage};
  }

  std::unordered_map<int64_t, Page> pages_;
  int64_t stride_ = 1;
  /// The page that was last looked for, which is null if there is none.
  int64_t last_number_ = -1;
  Page* last_ = nullptr;
};

}  // namespace tilewright::oracle
