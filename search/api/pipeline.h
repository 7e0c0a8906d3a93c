// Keeps every core building and the device measuring, across workloads.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "search/measure/measurer.h"

namespace tilewright {

/// Runs builds on its own threads, and measurements on the thread that calls `run`; each in the
/// order in which they were added. Any thread may add either.
class Pipeline {
 public:
  using Job = std::function<void()>;

  /// If the measurer `shares_cores` with the threads, they take turns in batches. The threads work
  /// under the caller's deadline.
  Pipeline(Measurer& measurer, int threads, bool shares_cores);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  /// Interrupts the threads, and so kills their compilers.
  ~Pipeline() { deadline_.cancel(); }

  void add_build(Job job);
  /// The job will `prepare` for those problems, in that order.
  void add_measurement(std::vector<Problem> problems, Job job);
  /// For a measurement's job. It also tells the measurer of the problems that follow.
  void prepare(const Problem& problem);

  /// Returns once no job is left, or the deadline has passed. Rethrows what a job threw. It logs
  /// where the time went, under that name.
  void run(std::string_view name);

 private:
  struct Measuring {
    std::vector<Problem> problems;
    Job job;
  };

  void work(const std::stop_token& stop);
  bool may_build() const;
  bool may_measure() const;
  /// Null once no job is left.
  Job next_measurement();

  Measurer* measurer_;
  size_t batch_;
  bool shares_cores_;
  Deadline deadline_ = Deadline::current().within(std::nullopt);
  /// The problems that the running measurement has yet to prepare for.
  std::deque<Problem> current_;
  /// How many of the next problems the measurer has been told of.
  size_t announced_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job> builds_;
  std::deque<Measuring> measurements_;
  int building_ = 0;
  /// From the first measurement of a batch until the last has ended.
  bool in_batch_ = false;
  Seconds built_for_{};
  std::exception_ptr error_;

  // Last, so that they are joined before the rest is destroyed.
  std::vector<std::jthread> threads_;
};

/// Tells the time since it was made.
class WallClock {
 public:
  Seconds elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace tilewright
