#include "search/remote/pool.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "frontend/ranges.h"
#include "search/records/queries.h"

namespace tilewright::remote {
namespace {

/// A slice that kills its member would otherwise kill them all.
constexpr int kMostLosses = 3;
/// After so many members, a failure is the workload's own.
constexpr size_t kMostErrors = 3;

/// How the latest search ended, if that left a winner and nothing to look for.
std::optional<Ending> final_ending(const DesignSpace& space, const Store& store) {
  const std::vector<SearchSummary> searches = store.searches(subject_of(space));
  if (searches.empty() || best_pieces(space, store).empty()) return std::nullopt;
  for (const Ending ending : {Ending::kConverged, Ending::kExhausted}) {
    if (searches.back().ending == to_string(ending)) return ending;
  }
  return std::nullopt;
}

}  // namespace

Pool::Pool(Target target, std::span<const Task> tasks, Store& store, const Options& options)
    : target_(std::move(target)),
      store_(&store),
      options_(&options),
      jobs_(open_jobs(tasks)),
      scheduler_(plan()) {}

DesignSpace Pool::space_of(const Task& task) const {
  return design_space(task.workload(), target_, options_->tuning.intrinsics);
}

std::vector<Pool::Job> Pool::open_jobs(std::span<const Task> tasks) const {
  const bool has_limit = options_->tuning.time || options_->tuning.trials;
  std::vector<Job> jobs;
  for (const Task& task : tasks) {
    const std::optional<Ending> ending =
        has_limit ? std::nullopt : final_ending(space_of(task), *store_);
    if (ending) {
      report({&task, {.ending = *ending}});
    } else {
      jobs.push_back({&task});
    }
  }
  return jobs;
}

TaskScheduler Pool::plan() const {
  std::vector<std::optional<double>> weights;
  std::vector<bool> has_winner;
  const Deadline deadline = deadline_for_weights(options_->tuning.time);
  for (const Job& job : jobs_) {
    const DesignSpace space = space_of(*job.task);
    weights.emplace_back(task_weight(space, job.task->count, deadline));
    has_winner.push_back(!best_pieces(space, *store_).empty());
  }
  TaskScheduler scheduler(std::move(weights), 0, options_->tuning.time);
  scheduler.postpone([&](size_t job) { return has_winner[job]; });
  return scheduler;
}

void Pool::add(const std::string& member) { seats_[member] = {.worker = scheduler_.open_worker()}; }

std::vector<std::string> Pool::busy_members() const {
  std::vector<std::string> members;
  for (const auto& [member, seat] : seats_) {
    if (seat.busy_since) members.push_back(member);
  }
  return members;
}

std::vector<std::pair<std::string, Slice>> Pool::deal(Seconds now) {
  std::vector<std::pair<std::string, Slice>> slices;
  for (auto& [member, seat] : seats_) {
    if (seat.busy_since || !seat.worker) continue;
    if (!seat.job) {
      std::optional<TaskScheduler::Turn> turn = scheduler_.next(*seat.worker, now);
      for (; turn && turn->left && *turn->left <= kGrace;
           turn = scheduler_.next(*seat.worker, now)) {
        Job& unreached = jobs_[turn->job];
        unreached.outcome.ending = Ending::kTime;
        report(unreached);
      }
      if (!turn) continue;
      seat.job = turn->job;
      if (turn->time) seat.until = now + *turn->time;
    }
    seat.busy_since = now;
    slices.emplace_back(member, slice_for(seat, now));
  }
  return slices;
}

Slice Pool::slice_for(const Seat& seat, Seconds now) const {
  const Job& job = jobs_[seat.job.value()];
  Slice slice{job.task->text, options_->tuning,
              store_->record_set(subject_of(job.task->workload(), target_))};
  if (seat.until) {
    const Seconds left = std::max(kLeastShare, *seat.until - now);
    slice.options.time = left / std::ceil(left / options_->longest_slice);
  }
  if (std::optional<int64_t>& trials = slice.options.trials) {
    trials = std::min(*trials - job.outcome.trials, options_->most_trials_in_slice);
  }
  return slice;
}

bool Pool::goes_on(const Seat& seat, const Answer& answer, Seconds now) const {
  const bool met_limit = answer.ending == Ending::kTime || answer.ending == Ending::kTrials;
  const std::optional<int64_t> trials = options_->tuning.trials;
  return met_limit && answer.trials > 0 && !options_->is_interrupted() &&
         (!trials || jobs_[seat.job.value()].outcome.trials < *trials) &&
         (!seat.until || *seat.until - now >= kUsefulSearch);
}

bool Pool::has_active_member() const {
  return std::ranges::any_of(seats_,
                             [](const auto& entry) { return entry.second.worker.has_value(); });
}

void Pool::acquit(Job& job) {
  for (const auto& [member, error] : std::exchange(job.errors, {})) {
    if (has(member)) seats_.at(member).worker = scheduler_.open_worker();
  }
}

std::map<std::string, std::string> Pool::take(const std::string& member, const Answer& answer,
                                              Seconds now) {
  Seat& seat = seats_.at(member);
  Job& job = jobs_[seat.job.value()];
  job.took += now - std::exchange(seat.busy_since, std::nullopt).value();
  if (answer.error) {
    job.errors[member] = *answer.error;
    scheduler_.close_worker(std::exchange(seat.worker, std::nullopt).value());
    if (job.errors.size() < kMostErrors && has_active_member()) {
      // Its records are dropped, since a faulty device calls good kernels wrong.
      scheduler_.put_back(std::exchange(seat.job, std::nullopt).value());
      return {};
    }
    acquit(job);
  }

  if (answer.found) store_->absorb({&*answer.found, 1}, Kinship::kDescended);
  job.outcome.ending = answer.ending;
  job.outcome.ranked += answer.ranked;
  job.outcome.trials += answer.trials;
  job.outcome.failed += answer.failed;
  if (answer.error || !goes_on(seat, answer, now)) {
    seat.job.reset();
    report(job, answer.error ? std::optional(fmt::format("on {}: {}", member, *answer.error))
                             : std::nullopt);
  }
  std::erase_if(job.errors, [&](const auto& entry) { return !has(entry.first); });
  return std::exchange(job.errors, {});
}

void Pool::lose(const std::string& member, const std::string& why) {
  const Seat seat = seats_.extract(member).mapped();
  if (seat.worker) scheduler_.close_worker(*seat.worker);
  if (!has_active_member()) std::ranges::for_each(jobs_, [&](Job& job) { acquit(job); });
  if (!seat.job) return;
  Job& job = jobs_[*seat.job];
  if (++job.losses < kMostLosses) return scheduler_.put_back(*seat.job);
  acquit(job);
  report(job, fmt::format("{} members were lost while they searched it; the last: {}", kMostLosses,
                          why));
}

void Pool::give_up() {
  const size_t worker = scheduler_.open_worker();
  while (const std::optional<TaskScheduler::Turn> turn = scheduler_.next(worker, {})) {
    report(jobs_[turn->job], fmt::format("the cluster has no {} left", target_.card));
  }
}

void Pool::report(const Job& job, std::optional<std::string> error) const {
  Result result{space_of(*job.task), job.outcome, job.took, std::move(error)};
  std::vector<Piece> pieces = best_pieces(result.space, *store_);
  if (!pieces.empty()) result.outcome.best = as_winner(subject_of(result.space), pieces.back());
  if (!ranges_of(result.space.workload).empty()) result.outcome.pieces = std::move(pieces);
  if (!result.error) result.error = lack_of_time(result.outcome);
  options_->on_result(result);
}

}  // namespace tilewright::remote
