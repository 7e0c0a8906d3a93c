#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/api/task_scheduler.h"
#include "search/remote/driver.h"
#include "search/remote/messages.h"

namespace tilewright::remote {

/// The members that have one kind of card, and their way through the tasks. It reads no clock of
/// its own, and reports each task once, unless the run is interrupted.
class Pool {
 public:
  /// Reports the tasks that need no search.
  Pool(Target target, std::span<const Task> tasks, Store& store, const Options& options);

  const Target& target() const { return target_; }
  void add(const std::string& member);
  bool has(const std::string& member) const { return seats_.contains(member); }
  /// Those that owe an answer.
  std::vector<std::string> busy_members() const;
  /// Whether a task waits for a member.
  bool has_waiting() const { return !scheduler_.is_done(); }

  /// A slice for each member that is free, as far as there are any.
  std::vector<std::pair<std::string, Slice>> deal(Seconds now);
  /// A search that fails may be its member's fault. So that member rests while another tries, and
  /// is unfit if the other succeeds. Gives those that have proved unfit, each with its error.
  std::map<std::string, std::string> take(const std::string& member, const Answer& answer,
                                          Seconds now);
  /// Its task goes to the next member that is free.
  void lose(const std::string& member, const std::string& why);
  /// Fails the tasks that wait.
  void give_up();

 private:
  struct Job {
    const Task* task = nullptr;
    Outcome outcome;
    Seconds took{};
    int losses = 0;
    /// The resting members on which it has failed, and how.
    std::map<std::string, std::string> errors;
  };

  struct Seat {
    /// Nothing while it rests.
    std::optional<size_t> worker;
    /// It keeps a job through all of its slices.
    std::optional<size_t> job;
    /// When the job's share of the time ends.
    std::optional<Seconds> until;
    /// When it was sent the slice that it owes an answer to.
    std::optional<Seconds> busy_since;
  };

  std::vector<Job> open_jobs(std::span<const Task> tasks) const;
  TaskScheduler plan() const;
  DesignSpace space_of(const Task& task) const;
  Slice slice_for(const Seat& seat, Seconds now) const;
  bool goes_on(const Seat& seat, const Answer& answer, Seconds now) const;
  bool has_active_member() const;
  /// Lets the members on which a job has failed work again.
  void acquit(Job& job);
  void report(const Job& job, std::optional<std::string> error = std::nullopt) const;

  Target target_;
  Store* store_;
  const Options* options_;
  std::vector<Job> jobs_;
  TaskScheduler scheduler_;
  std::map<std::string, Seat> seats_;
};

}  // namespace tilewright::remote
