// Finding a problem's check cases takes the host longer than checking and timing a kernel takes a
// GPU. So they are found ahead, on other threads, and kept for a problem that comes again.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "search/measure/protocol.h"
#include "search/measure/worker/output_checker.h"

namespace tilewright::worker {

class CaseShelf {
 public:
  using Key = protocol::SetupKey;
  using Cases = OutputChecker::Cases;

  /// Once it holds `most_bytes`, it drops cases that have been used, or else finds no more ahead.
  explicit CaseShelf(size_t most_bytes = size_t{1} << 30) : most_bytes_(most_bytes) {}

  /// These come before any that were named earlier. It ends a pause.
  void expect(const std::vector<Key>& keys);
  /// Waits for cases that are being found. Empty if there are none, or finding them has failed.
  Cases take(const Key& key);
  void put_back(Key key, Cases cases);
  /// Returns once its threads are idle.
  void pause();

 private:
  struct Entry {
    Key key;
    Cases cases;
    size_t bytes = 0;
    bool was_used = false;
  };

  void work(const std::stop_token& stop);
  void add(Entry entry);

  size_t most_bytes_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Key> waiting_;
  std::set<Key> under_way_;
  /// Those that were taken, and have not been put back.
  std::set<Key> lent_;
  /// The oldest first.
  std::list<Entry> entries_;
  size_t bytes_ = 0;
  bool is_paused_ = false;
  // Last, so that they are joined before the rest is destroyed.
  std::vector<std::jthread> threads_;
};

}  // namespace tilewright::worker
