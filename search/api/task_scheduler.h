// The task scheduler: shares one time limit, and the devices, among a list of workloads.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "database/store.h"
#include "search/evolve/budget.h"
#include "search/measure/measurer.h"
#include "search/space/design_space.h"

namespace tilewright {

/// What one device needs to search.
struct DeviceWorker {
  Store store;
  std::unique_ptr<Measurer> measurer;
  /// Its share of the host's cores.
  int threads = 1;
  /// The time that its jobs have spent on other work than searching, which a time limit does not
  /// count.
  Seconds excused{};
};

/// One for the target that `name` gives, and unless that names an ordinal, one for each other
/// visible card of its model; but no more than `most`. Throws as `measurable_target` does.
std::vector<DeviceWorker> open_device_workers(std::string_view name,
                                              const std::filesystem::path& database, size_t most);

/// For estimating the weights of a list, which may take only a small part of its time limit.
Deadline deadline_for_weights(std::optional<Seconds> time);
/// What tuning could save: a workload's estimated time, times how often it is used. Zero once
/// `deadline` has passed.
double task_weight(const DesignSpace& space, int64_t count, const Deadline& deadline);

/// Decides which job a free worker takes, and for how long. It reads no clock of its own.
class TaskScheduler {
 public:
  struct Turn {
    /// A position in the weights.
    size_t job = 0;
    /// The job's share of the time limit, if there is one.
    std::optional<Seconds> time;
    /// The time until the whole list must end, even if the job has no kernel yet.
    std::optional<Seconds> left;
  };

  /// A job that is not expected to search has no weight, and no time is kept for it. If `workers`
  /// is 0, they are opened later.
  TaskScheduler(std::vector<std::optional<double>> weights, size_t workers,
                std::optional<Seconds> time);

  size_t jobs() const { return weights_.size(); }
  /// Nothing once every job has been taken.
  std::optional<Turn> next(size_t worker, Seconds elapsed);
  bool is_done() const { return waiting_.empty(); }

  /// Puts those jobs behind all the others.
  void postpone(const std::function<bool(size_t job)>& may_wait);
  /// Makes a job that was taken the next one.
  void put_back(size_t job) { waiting_.push_back(job); }
  size_t open_worker();
  /// Its time is shared out no more.
  void close_worker(size_t worker) { busy_until_[worker] = Seconds::max(); }

 private:
  std::vector<std::optional<double>> weights_;
  std::optional<Seconds> time_;
  /// The jobs that are left, with the next one last.
  std::vector<size_t> waiting_;
  /// When each worker's turn is meant to end.
  std::vector<Seconds> busy_until_;
};

/// Does a task scheduler's jobs. The first worker works on the caller's thread, while that waits
/// for a result; each other has a thread of its own.
class TaskRunner {
 public:
  /// Gives a job's report. It should return soon once `stop` is requested.
  using Work = std::function<std::string(const TaskScheduler::Turn&, DeviceWorker&,
                                         const std::stop_token& stop)>;

  TaskRunner(TaskScheduler scheduler, std::span<DeviceWorker> workers, Work work,
             std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now());

  /// Once for each job. Rethrows what its work threw.
  std::string report_of(size_t job);

 private:
  /// False if no job was left.
  bool take_turn(size_t worker, const std::stop_token& stop);

  std::mutex mutex_;
  TaskScheduler scheduler_;
  std::span<DeviceWorker> workers_;
  Work work_;
  std::chrono::steady_clock::time_point start_;
  std::vector<std::promise<std::string>> promised_;
  std::vector<std::future<std::string>> reports_;
  // Last, so that they are stopped and joined before the rest is destroyed.
  std::vector<std::jthread> threads_;
};

}  // namespace tilewright
