#include "search/measure/worker/case_shelf.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "frontend/workload.h"
#include "search/measure/candidate.h"
#include "support/log.h"

namespace tilewright::worker {

void CaseShelf::expect(const std::vector<Key>& keys) {
  const std::scoped_lock lock(mutex_);
  for (const Key& key : std::views::reverse(keys)) {
    std::erase(waiting_, key);
    const bool is_known = under_way_.contains(key) || lent_.contains(key) ||
                          std::ranges::count(entries_, key, &Entry::key) > 0;
    if (!is_known) waiting_.push_front(key);
  }
  // The compilers need the other cores.
  const size_t most_threads = std::clamp(std::thread::hardware_concurrency() / 2, 2U, 12U);
  while (threads_.size() < std::min(under_way_.size() + waiting_.size(), most_threads)) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  is_paused_ = false;
  changed_.notify_all();
}

CaseShelf::Cases CaseShelf::take(const Key& key) {
  std::unique_lock lock(mutex_);
  std::erase(waiting_, key);
  changed_.wait(lock, [&] { return !under_way_.contains(key); });
  lent_.insert(key);
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return {};
  Cases cases = std::move(entry->cases);
  bytes_ -= entry->bytes;
  entries_.erase(entry);
  changed_.notify_all();
  return cases;
}

void CaseShelf::put_back(Key key, Cases cases) {
  const std::scoped_lock lock(mutex_);
  lent_.erase(key);
  add({.key = std::move(key), .cases = std::move(cases), .was_used = true});
}

void CaseShelf::pause() {
  std::unique_lock lock(mutex_);
  is_paused_ = true;
  changed_.wait(lock, [this] { return under_way_.empty(); });
}

void CaseShelf::add(Entry entry) {
  for (const OutputChecker::FoundCase& each : entry.cases) {
    for (const Tensor& pattern : each.patterns) entry.bytes += 2 * pattern.data.size();
    if (each.oracle) entry.bytes += each.oracle->oracle().bytes();
  }
  bytes_ += entry.bytes;
  entries_.push_back(std::move(entry));
  while (bytes_ >= most_bytes_) {
    // The large ones go first, since each makes room for many.
    const auto largest = std::ranges::max_element(
        entries_, {}, [](const Entry& each) { return std::pair(each.was_used, each.bytes); });
    if (largest == entries_.end() || !largest->was_used) break;
    bytes_ -= largest->bytes;
    entries_.erase(largest);
  }
  changed_.notify_all();
}

void CaseShelf::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto may_find = [this] { return !is_paused_ && !waiting_.empty() && bytes_ < most_bytes_; };
  while (changed_.wait(lock, stop, may_find) && !stop.stop_requested()) {
    Entry entry{.key = std::move(waiting_.front())};
    waiting_.pop_front();
    under_way_.insert(entry.key);
    lock.unlock();
    try {
      entry.cases =
          OutputChecker::cases_of(*computation_of(parse(entry.key.first)), entry.key.second);
    } catch (const std::exception& error) {
      // Whoever needs them meets the error again.
      log(LogLevel::kDebug, "no cases were found ahead: {}", error.what());
    }
    lock.lock();
    under_way_.erase(entry.key);
    add(std::move(entry));
  }
}

}  // namespace tilewright::worker
