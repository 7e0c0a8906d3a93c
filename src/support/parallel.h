#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <list>
#include <utility>

#include "support/deadline.h"

namespace tilewright {

/// Work on a thread of its own, under the deadline of the thread that started it. If its result is
/// not taken, it is cancelled.
template <typename Result>
class Background {
 public:
  template <typename Work>
  explicit Background(Work work)
      : result_(std::async(std::launch::async, [deadline = deadline_, work = std::move(work)] {
          const Deadline::Scope scope(deadline);
          return work();
        })) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { deadline_.cancel(); }

  /// Waits under the caller's deadline. Rethrows.
  Result get() {
    while (result_.wait_for(kDeadlineInterval) != std::future_status::ready) check_deadline();
    return result_.get();
  }

 private:
  Deadline deadline_ = Deadline::current().within(std::nullopt);
  std::future<Result> result_;
};

/// Calls `work` with each number below `count`, on up to so many threads, and waits. Rethrows.
template <typename Work>
void in_parallel(size_t count, int threads, const Work& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::list<Background<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(count, threads); ++i) helpers.emplace_back(drain);
  drain();
  for (Background<void>& helper : helpers) helper.get();
}

}  // namespace tilewright
