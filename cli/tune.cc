// `tune` and `bench`.

#include <chrono>
#include <utility>

#include "cli/arrays.h"
#include "cli/options.h"
#include "cli/outcome.h"
#include "cli/progress.h"
#include "cli/request.h"
#include "frontend/workload.h"
#include "search/api/bench.h"
#include "search/api/task_scheduler.h"
#include "search/cost/roofline.h"
#include "search/records/queries.h"
#include "search/remote/driver.h"
#include "support/log.h"

namespace tilewright::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Keeps what `list` and `report` need to know of the workloads that files have named.
void store_labels(std::span<const Task> tasks, Store& store) {
  if (tasks.empty() || tasks.front().source.empty()) return;
  store.together([&] {
    for (const Task& task : tasks) {
      const Workload workload = task.workload();
      Label label{impl_of(workload).op.empty() ? task.source : "", task.count};
      if (!task.nodes.empty()) label.name = task.nodes.front();
      if (task.nodes.size() > 1) label.name += fmt::format(" and {} more", task.nodes.size() - 1);
      store.set_label({.canonical = impl_of(workload).canonical}, label);
    }
  });
}

/// What one command's searches share: the database, the devices and the time limit.
class Tuner {
 public:
  explicit Tuner(const Options& options) : options_(&options), request_(options) {
    check_limits(options.tuning);
    const std::vector<std::string> files = given_arrays();
    workers_ =
        open_device_workers(options.tuning.target, options.database, request_.spaces().size());
    for (const DeviceWorker& worker : workers_) worker.measurer->time_on(files);
    store_labels(request_.tasks(), request_.store());
  }

  Exit tune_all() {
    return work_through([](const DesignSpace&) { return true; }, &Tuner::tune_one);
  }

  Exit bench_all() {
    const Store& store = request_.store();
    return work_through([&](const DesignSpace& space) { return !best_record(space, store); },
                        &Tuner::bench_one);
  }

 private:
  /// Gives what to print.
  using Job = std::string (Tuner::*)(const TaskScheduler::Turn&, DeviceWorker&) const;

  std::vector<std::string> given_arrays() const {
    if (options_->inputs.empty()) return {};
    const std::vector<DesignSpace>& spaces = request_.spaces();
    if (spaces.size() != 1) {
      fail<InputError>("--in takes one workload, but this list has {}", spaces.size());
    }
    return timed_files(impl_of(spaces.front().workload).program, options_->inputs);
  }

  Exit work_through(const std::function<bool(const DesignSpace&)>& is_searched, Job job) {
    const std::vector<DesignSpace>& spaces = request_.spaces();
    if (workers_.size() > 1)
      log(LogLevel::kInfo, "sharing the list among {} GPUs", workers_.size());
    const auto work = [&](const TaskScheduler::Turn& turn, DeviceWorker& worker,
                          const std::stop_token& stop) {
      if (Interruption::is_asked()) return std::string();
      const Deadline asked =
          Deadline().asking([&] { return !Interruption::is_asked() && !stop.stop_requested(); });
      std::string report;
      finishes(asked, [&] { report = (this->*job)(turn, worker); });
      return report;
    };
    TaskScheduler scheduler(weights(is_searched), workers_.size(), options_->tuning.time);
    const Interruption interruption;
    TaskRunner runner(std::move(scheduler), workers_, work, start_);
    const Exit exit = request_.for_each_space([&](const DesignSpace& space) {
      const std::string report = runner.report_of(&space - spaces.data());
      if (!report.empty()) print_result(report);
      return Exit::kDone;
    });
    Interruption::exit_if_asked();
    return exit;
  }

  std::vector<std::optional<double>> weights(
      const std::function<bool(const DesignSpace&)>& is_searched) const {
    const std::vector<DesignSpace>& spaces = request_.spaces();
    std::vector<std::optional<double>> weights(spaces.size());
    if (spaces.size() < 2 || !options_->tuning.time) return weights;
    const Deadline deadline = deadline_for_weights(options_->tuning.time);
    for (size_t i = 0; i < spaces.size(); ++i) {
      if (!is_searched(spaces[i])) continue;
      weights[i] = task_weight(spaces[i], request_.count_of(spaces[i]), deadline);
    }
    return weights;
  }

  Outcome search_in(const TaskScheduler::Turn& turn, DeviceWorker& worker) const {
    const Deadline::Scope scope(Deadline::current().within(turn.left));
    const DesignSpace& space = request_.spaces()[turn.job];
    const std::string label = workers_.size() > 1 ? fmt::format("[{}] ", turn.job + 1) : "";
    if (!Deadline::current().has_passed()) {
      log(LogLevel::kInfo, "{}tuning {} on {}", label, title_of(space.workload), space.target.card);
    }
    ProgressLine progress(space.workload, peaks_of(space.workload, space.target), label);
    TuneOptions limits = options_->tuning;
    limits.time = turn.time;
    limits.on_progress = [&](const Progress& now) {
      progress.update(now);
      return true;
    };
    Outcome outcome = search(space, worker.store, *worker.measurer, limits, worker.threads);
    if (const auto lack = lack_of_time(outcome)) throw Error(*lack);
    return outcome;
  }

  /// For work on the one schedule that `--sample` or `--trace` gives.
  static void within_limit(const TaskScheduler::Turn& turn, const std::function<void()>& work) {
    if (finishes(Deadline::current().within(turn.left), work)) return;
    check_deadline();
    throw Error(
        "the time limit ended before the schedule was built and checked; give it more time");
  }

  bool is_schedule_given() const { return options_->sample || options_->trace; }

  std::string tune_one(const TaskScheduler::Turn& turn, DeviceWorker& worker) const {
    const DesignSpace& space = request_.spaces()[turn.job];
    const Clock::time_point began = Clock::now();
    Outcome outcome;
    if (is_schedule_given()) {
      within_limit(turn, [&] {
        outcome = submit(space, worker.store, *worker.measurer, request_.given(space).value());
      });
    } else {
      outcome = search_in(turn, worker);
    }
    return describe_outcome(*options_, space, worker.store, outcome, Clock::now() - began,
                            request_.tasks()[turn.job]);
  }

  std::string bench_one(const TaskScheduler::Turn& turn, DeviceWorker& worker) const {
    const DesignSpace& space = request_.spaces()[turn.job];
    const Clock::time_point began = Clock::now();
    const auto counted_search = [&] {
      const Clock::time_point searching = Clock::now();
      Outcome outcome = search_in(turn, worker);
      worker.excused -= Clock::now() - searching;
      return outcome;
    };
    std::optional<Candidate> given;
    if (is_schedule_given()) within_limit(turn, [&] { given = request_.given(space); });
    const std::vector<Comparison> races =
        given ? bench_candidate(space, worker.store, *worker.measurer, *given)
              : bench(space, worker.store, *worker.measurer, counted_search);
    worker.excused += Clock::now() - began;
    if (races.empty() && Interruption::is_asked()) return {};
    for (const Comparison& race : races) {
      if (!race.vendor_timing) log(LogLevel::kInfo, "no vendor's time: {}", race.no_vendor_because);
    }
    if (!options_->json) return describe_races(space, races);
    std::optional<Winner> best;
    if (!races.empty()) best = as_winner(subject_of(space), races.back().ours);
    return with_races(standing_of(space, worker.store, best), space, races).line();
  }

  Clock::time_point start_ = Clock::now();
  const Options* options_;
  Request request_;
  std::vector<DeviceWorker> workers_;
};

// ---- `tune --ray` ----

/// The driver's own devices do not matter, so the target is only a kind.
void check_cluster_options(const Options& options, const TaskList& list) {
  check_limits(options.tuning);
  const std::string& name = options.tuning.target;
  const std::optional<Target> named = architecture(name);
  if (name != "auto" && name != "cuda" && name != "cpu" && !(named && named->is_cpu())) {
    fail<InputError>("with --ray, --target is auto, cuda, cpu or a CPU's architecture, not '{}'",
                     name);
  }
  if (!list.tasks().empty()) {
    design_space(list.tasks().front().workload(), architecture("sm_90").value(),
                 options.tuning.intrinsics);
  }
  if (!options.host.open_cluster) {
    fail<InputError>("only the command of the Python package takes --ray; install tilewright[ray]");
  }
}

Exit tune_on_cluster(const Options& options) {
  const TaskList list = read_and_report_tasks(options);
  check_cluster_options(options, list);
  Store store(options.database);
  Exit exit = list.left_out().empty() ? Exit::kDone : Exit::kFailed;
  const auto print = [&](const remote::Result& result) {
    if (result.error) {
      print_failure(options, result.space, store, *result.error);
      exit = Exit::kFailed;
    } else {
      const auto task = std::ranges::find(list.tasks(), result.space.workload.text(), &Task::text);
      print_result(describe_outcome(options, result.space, store, result.outcome, result.took,
                                    task != list.tasks().end() ? *task : Task()));
    }
  };

  std::unique_ptr<remote::Transport> cluster =
      options.host.open_cluster(options.cluster.value(), options.tuning.target);
  store_labels(list.tasks(), store);
  const Interruption interruption;
  remote::tune_list(
      *cluster, list.tasks(), store,
      {.tuning = options.tuning, .on_result = print, .is_interrupted = Interruption::is_asked});
  cluster.reset();
  Interruption::exit_if_asked();
  return exit;
}

}  // namespace

Exit tune_command(const Options& options) {
  return options.cluster ? tune_on_cluster(options) : Tuner(options).tune_all();
}

Exit bench_command(const Options& options) { return Tuner(options).bench_all(); }

}  // namespace tilewright::cli
