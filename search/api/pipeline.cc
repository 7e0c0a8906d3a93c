#include "search/api/pipeline.h"

#include <utility>

#include "support/log.h"

namespace tilewright {
namespace {

/// The measurer is told of so many problems at once, and again when half of them are past.
constexpr size_t kProblemsAnnounced = 12;

}  // namespace

Pipeline::Pipeline(Measurer& measurer, int threads, bool shares_cores)
    : measurer_(&measurer), batch_(4 * static_cast<size_t>(threads)), shares_cores_(shares_cores) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

void Pipeline::add_build(Job job) {
  const std::scoped_lock lock(mutex_);
  builds_.push_back(std::move(job));
  changed_.notify_all();
}

void Pipeline::add_measurement(std::vector<Problem> problems, Job job) {
  const std::scoped_lock lock(mutex_);
  measurements_.push_back({std::move(problems), std::move(job)});
  changed_.notify_all();
}

bool Pipeline::may_build() const {
  return !builds_.empty() && !(shares_cores_ && (in_batch_ || measurements_.size() >= batch_));
}

bool Pipeline::may_measure() const {
  return !measurements_.empty() && !(shares_cores_ && (building_ > 0 || may_build()));
}

void Pipeline::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return may_build(); }) && !stop.stop_requested()) {
    const Job job = std::move(builds_.front());
    builds_.pop_front();
    ++building_;
    lock.unlock();
    const WallClock watch;
    std::exception_ptr error;
    try {
      finishes(deadline_, job);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) error_ = error;
    built_for_ += watch.elapsed();
    --building_;
    changed_.notify_all();
  }
}

Pipeline::Job Pipeline::next_measurement() {
  while (true) {
    check_deadline();
    std::unique_lock lock(mutex_);
    if (measurements_.empty() && std::exchange(in_batch_, false)) changed_.notify_all();
    const auto has_news = [this] {
      return error_ || may_measure() || (building_ == 0 && builds_.empty());
    };
    if (!changed_.wait_for(lock, kDeadlineInterval, has_news)) continue;
    if (error_) std::rethrow_exception(error_);
    if (measurements_.empty()) return nullptr;
    Measuring next = std::move(measurements_.front());
    measurements_.pop_front();
    in_batch_ = true;
    current_.assign(next.problems.begin(), next.problems.end());
    return std::move(next.job);
  }
}

void Pipeline::prepare(const Problem& problem) {
  if (announced_ <= kProblemsAnnounced / 2) {
    std::vector<Problem> next(current_.begin(), current_.end());
    std::unique_lock lock(mutex_);
    for (const Measuring& waiting : measurements_) {
      if (next.size() >= kProblemsAnnounced) break;
      next.insert(next.end(), waiting.problems.begin(), waiting.problems.end());
    }
    lock.unlock();
    announced_ = std::min(next.size(), kProblemsAnnounced);
    measurer_->expect(std::span(next).first(announced_));
  }
  ensure(!current_.empty(), "a measurement has named its problems");
  current_.pop_front();
  --announced_;
  measurer_->prepare(problem.workload, problem.sizes);
}

void Pipeline::run(std::string_view name) {
  const WallClock whole;
  Seconds measured_for{};
  finishes(Deadline::current(), [&] {
    while (const Job job = next_measurement()) {
      const WallClock watch;
      job();
      measured_for += watch.elapsed();
    }
  });
  const std::scoped_lock lock(mutex_);
  log(LogLevel::kDebug,
      "{} took {:.2f} s: {:.2f} s of measuring and storing, and {:.2f} s of building on {} threads",
      name, whole.elapsed().count(), measured_for.count(), built_for_.count(), threads_.size());
}

}  // namespace tilewright
