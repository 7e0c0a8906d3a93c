#include "search/api/task_scheduler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/device.h"
#include "search/api/search.h"
#include "search/evolve/default_schedule.h"
#include "support/log.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

std::vector<Target> cards_like(std::string_view name, size_t most) {
  std::vector<Target> cards{measurable_target(name)};
  if (cards.front().is_cpu() || (name != "auto" && name != "cuda")) return cards;
  for (int device = 1; device < gpu_count() && cards.size() < most; ++device) {
    try {
      Target other = resolve_target(fmt::format("cuda:{}", device));
      if (other.card == cards.front().card) cards.push_back(std::move(other));
    } catch (const InputError& error) {
      log(LogLevel::kDebug, "passing over a GPU: {}", error.what());
    }
  }
  return cards;
}

}  // namespace

std::vector<DeviceWorker> open_device_workers(std::string_view name,
                                              const std::filesystem::path& database, size_t most) {
  const std::vector<Target> cards = cards_like(name, most);
  const int threads = compile_threads(static_cast<int>(cards.size()));
  return map_to_vector(cards, [&](const Target& card) {
    return DeviceWorker{Store(database), make_measurer(card), threads};
  });
}

Deadline deadline_for_weights(std::optional<Seconds> time) {
  constexpr double kShare = 0.2;
  return time ? Deadline::current().within(longest_wait_for_first(*time) * kShare)
              : Deadline::current();
}

double task_weight(const DesignSpace& space, int64_t count, const Deadline& deadline) {
  double seconds = 0;
  finishes(deadline, [&] { seconds = rough_seconds(space); });
  return seconds * static_cast<double>(count);
}

TaskScheduler::TaskScheduler(std::vector<std::optional<double>> weights, size_t workers,
                             std::optional<Seconds> time)
    : weights_(std::move(weights)), time_(time), waiting_(weights_.size()), busy_until_(workers) {
  std::iota(waiting_.rbegin(), waiting_.rend(), 0);
  // The longest turns go first, or one worker would start a long one as the others fall idle. And
  // if the time may not reach every job, it goes to those that matter most.
  const bool is_short = time && *time < kUsefulSearch * static_cast<double>(weights_.size());
  if (workers != 1 || is_short)
    std::ranges::stable_sort(waiting_, {}, [&](size_t job) { return weights_[job]; });
}

void TaskScheduler::postpone(const std::function<bool(size_t job)>& may_wait) {
  std::ranges::stable_partition(waiting_, may_wait);
}

size_t TaskScheduler::open_worker() {
  busy_until_.emplace_back();
  return busy_until_.size() - 1;
}

std::optional<TaskScheduler::Turn> TaskScheduler::next(size_t worker, Seconds elapsed) {
  if (waiting_.empty()) return std::nullopt;
  const size_t job = waiting_.back();
  waiting_.pop_back();
  if (!time_) return Turn{job};

  std::vector<double> weights{weights_[job].value_or(0)};
  for (const size_t later : waiting_) {
    if (weights_[later]) weights.push_back(*weights_[later]);
  }
  busy_until_[worker] = elapsed;
  Seconds unspent{};
  for (const Seconds until : busy_until_) {
    unspent += std::max(Seconds(), *time_ - std::max(until, elapsed));
  }
  const Seconds share = std::min(share_of_first(unspent, weights), *time_ - elapsed);
  if (weights_[job]) busy_until_[worker] += share;
  return Turn{job, std::max(kLeastShare, share), longest_wait_for_first(*time_) - elapsed};
}

TaskRunner::TaskRunner(TaskScheduler scheduler, std::span<DeviceWorker> workers, Work work,
                       std::chrono::steady_clock::time_point start)
    : scheduler_(std::move(scheduler)),
      workers_(workers),
      work_(std::move(work)),
      start_(start),
      promised_(scheduler_.jobs()) {
  for (std::promise<std::string>& promise : promised_) reports_.push_back(promise.get_future());
  for (size_t worker = 1; worker < workers_.size(); ++worker) {
    threads_.emplace_back([this, worker](const std::stop_token& stop) {
      while (!stop.stop_requested() && take_turn(worker, stop)) {
      }
    });
  }
}

std::string TaskRunner::report_of(size_t job) {
  std::future<std::string>& report = reports_.at(job);
  while (report.wait_for(Seconds()) != std::future_status::ready && take_turn(0, {})) {
  }
  return report.get();
}

bool TaskRunner::take_turn(size_t worker, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto turn =
      scheduler_.next(worker, std::chrono::steady_clock::now() - start_ - workers_[worker].excused);
  lock.unlock();
  if (!turn) return false;
  try {
    promised_[turn->job].set_value(work_(*turn, workers_[worker], stop));
  } catch (...) {
    promised_[turn->job].set_exception(std::current_exception());
  }
  return true;
}

}  // namespace tilewright
