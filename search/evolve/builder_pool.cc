#include "search/evolve/builder_pool.h"

#include <sched.h>

#include <algorithm>
#include <utility>

namespace tilewright {

int compile_threads(int gpus) {
  constexpr int kMostThreads = 24;
  cpu_set_t cores;
  // It fails only on a machine with more cores than the set can hold.
  if (sched_getaffinity(0, sizeof(cores), &cores) != 0) return kMostThreads;
  // Where there are many, one is left to the worker, for which every trial waits.
  const int count = CPU_COUNT(&cores) / gpus;
  return std::clamp(count > 4 ? count - 1 : count, 1, kMostThreads);
}

BuilderPool::BuilderPool(Proposer& proposer, int threads, std::optional<int64_t> quota,
                         bool shares_cores)
    : proposer_(&proposer),
      // A batch of two for each thread leaves few of them waiting for its slowest build.
      window_(shares_cores ? 2 * threads : threads + ((threads + 2) / 4)),
      quota_(quota),
      shares_cores_(shares_cores) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

bool BuilderPool::has_ended() const { return closed_ || proposer_->spent(); }

bool BuilderPool::has_room() const {
  const int64_t coming = building_ + std::ssize(ready_);
  return coming + (measuring_ ? 1 : 0) < window_ && (!quota_ || handed_out_ + coming < *quota_);
}

bool BuilderPool::may_build() const {
  return !error_ && !has_ended() && has_room() && !(shares_cores_ && in_batch_);
}

bool BuilderPool::may_measure() const {
  return !ready_.empty() && !(shares_cores_ && (building_ > 0 || may_build()));
}

void BuilderPool::work(const std::stop_token& stop) {
  const Deadline::Scope scope(deadline_);
  std::unique_lock lock(mutex_);
  const auto is_wanted = [this] { return may_build(); };
  while (changed_.wait(lock, stop, is_wanted) && !stop.stop_requested()) {
    const int64_t number = attempts_++;
    ++building_;
    const Deadline batch = batch_deadline_;
    lock.unlock();
    try {
      std::optional<Proposal> proposal;
      if (!finishes(batch, [&] { proposal = proposer_->attempt(number, stop); })) check_deadline();
      lock.lock();
      if (proposal)
        ready_.insert(number == 0 ? ready_.begin() : ready_.end(), std::move(*proposal));
      if (number == 0) owes_first_ = first_is_ready_ = proposal.has_value();
    } catch (...) {
      // Interrupted too, which the caller is then given.
      if (!lock.owns_lock()) lock.lock();
      error_ = std::current_exception();
    }
    --building_;
    changed_.notify_all();
  }
}

std::optional<Proposal> BuilderPool::next(Seconds wait) {
  std::unique_lock lock(mutex_);
  measuring_ = false;
  if (ready_.empty()) in_batch_ = false;
  changed_.notify_all();
  changed_.wait_for(lock, wait,
                    [this] { return error_ || may_measure() || (building_ == 0 && has_ended()); });
  if (error_) std::rethrow_exception(error_);
  if (!may_measure()) return std::nullopt;
  Proposal proposal = std::move(ready_.front());
  ready_.pop_front();
  ++handed_out_;
  if (std::exchange(first_is_ready_, false)) owes_first_ = false;
  measuring_ = true;
  in_batch_ = true;
  return proposal;
}

bool BuilderPool::owes_first() const {
  const std::scoped_lock lock(mutex_);
  return owes_first_;
}

bool BuilderPool::drained() const {
  const std::scoped_lock lock(mutex_);
  return !error_ && building_ == 0 && (closed_ || (ready_.empty() && has_ended()));
}

void BuilderPool::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

void BuilderPool::end_batch(bool spares_first) {
  const std::scoped_lock lock(mutex_);
  if (!shares_cores_ || ready_.empty() || (spares_first && owes_first_ && !first_is_ready_)) return;
  in_batch_ = true;
  std::exchange(batch_deadline_, deadline_.within(std::nullopt)).cancel();
}

void BuilderPool::stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  if (!shares_cores_) return;
  deadline_.cancel();
  threads_.clear();
}

}  // namespace tilewright
