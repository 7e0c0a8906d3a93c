#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace tilewright {

/// Calls `work` with each number below `count`, on up to so many threads, and waits. Rethrows.
template <typename Work>
void in_parallel(size_t count, int threads, const Work& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(count, threads); ++i) {
    helpers.push_back(std::async(std::launch::async, drain));
  }
  drain();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace tilewright
