// The first phase of `tune_model`: a checked kernel for every task.

#include <deque>
#include <map>
#include <memory>
#include <utility>

#include "frontend/workload.h"
#include "search/api/load.h"
#include "search/api/model_phases.h"
#include "search/api/pipeline.h"
#include "search/measure/verify.h"
#include "search/ranges/default_table.h"
#include "search/records/queries.h"
#include "support/log.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

/// Each costs a new worker, and so holds up all the other tasks.
constexpr int kFailedChecksOfTask = 4;

/// What the tasks share.
struct Workshop {
  Store& store;
  Measurer& measurer;
  /// For the kernels of one range. Tasks that are fewer than the threads leave some free.
  int threads_of_task;
  CompileLimit& compile_limit;
  Pipeline pipeline;
};

/// One task's way to a kernel. Its steps run one at a time: builds on any thread, and measurements
/// on the one that has the store.
class FirstKernel {
 public:
  FirstKernel(TaskState& state, Workshop& shop) : state_(&state), shop_(&shop) {}

  void start() {
    state_->pieces = best_pieces(space(), shop_->store);
    then_build(state_->pieces.empty() ? &FirstKernel::build_defaults : &FirstKernel::load_stored);
  }

 private:
  using Step = void (FirstKernel::*)();
  /// For some sizes: the entries that are checked there, and whether each is timed too.
  using Checks = std::map<std::vector<int64_t>, std::map<size_t, bool>>;

  const DesignSpace& space() const { return state_->space(); }

  Pipeline::Job job_of(Step step) {
    return [this, step] { state_->attempt([&] { (this->*step)(); }); };
  }
  void then_build(Step step) { shop_->pipeline.add_build(job_of(step)); }
  void then_measure(std::vector<Problem> problems, Step step) {
    shop_->pipeline.add_measurement(std::move(problems), job_of(step));
  }

  void load_stored() {
    stored_ = load_own(space(), Store(shop_->store.path()));
    if (!stored_ || stored_->parts.size() != state_->pieces.size()) return build_defaults();
    shop_->measurer.build_reference(space().workload);
    then_measure({state_->problem()}, &FirstKernel::measure_stored);
  }

  void measure_stored() {
    const size_t serving = state_->serving();
    const Candidate& kernel = stored_.value().parts.at(serving).candidate;
    shop_->pipeline.prepare(state_->problem());
    const Measurement measured = shop_->measurer.measure_again(kernel, std::nullopt);
    if (!measured.timing) {
      disqualify_trial(state_->pieces[serving].trial, measured, shop_->store, rejections_);
      return then_build(&FirstKernel::build_defaults);
    }
    shop_->store.together([&] {
      for (const Loaded::Part& part : stored_->parts)
        keep_binary(space(), shop_->store, part.candidate);
    });
    state_->kernel = kernel;
    state_->microseconds = measured.timing->microseconds;
  }

  void build_defaults() {
    const WallClock watch;
    if (!table_) table_.emplace(space(), state_->task->sizes, shop_->compile_limit, rejections_);
    entries_ = table_->build(shop_->threads_of_task);
    building_ += watch.elapsed();
    shop_->measurer.build_reference(space().workload);

    state_->pieces.clear();
    checks_.clear();
    for (size_t i = 0; i < entries_.size(); ++i) {
      const DefaultTable::Entry& entry = entries_[i];
      state_->pieces.push_back({.axis = table_->axis(),
                                .serves = entry.serves,
                                .reach = entry.serves.empty() ? 0 : entry.serves.back().max,
                                .source_hash = source_hash(entry.candidate),
                                .sizes = entry.sizes});
      for (const std::vector<int64_t>& sizes :
           covering_sizes(entry.candidate.schedule, entry.sizes))
        checks_[sizes][i] = false;
      checks_[entry.sizes][i] = true;
    }
    checks_[state_->task->sizes][state_->serving()] = true;
    std::vector<Problem> problems;
    for (const auto& [sizes, entries] : checks_) problems.push_back({space().workload, sizes});
    busy_ += watch.elapsed();
    then_measure(std::move(problems), &FirstKernel::measure_defaults);
  }

  void measure_defaults() {
    const WallClock watch;
    for (const auto& [sizes, entries] : checks_) {
      shop_->pipeline.prepare({space().workload, sizes});
      for (const auto& [i, is_timed] : entries) {
        const Candidate& candidate = entries_[i].candidate;
        const Measurement measured = is_timed ? shop_->measurer.measure(candidate, std::nullopt)
                                              : shop_->measurer.check(candidate);
        if (!measured.timing)
          return reject(entries_[i], located(measured, space().workload, sizes));
        if (sizes == entries_[i].sizes) state_->pieces[i].time = *measured.timing;
        if (sizes == state_->task->sizes && i == state_->serving())
          state_->microseconds = measured.timing->microseconds;
      }
    }
    const Seconds measuring = watch.elapsed();
    shop_->store.together_unrevised(subject_of(space()),
                                    [&] { store_defaults(busy_ + measuring); });
    log(LogLevel::kDebug,
        "{}: {:.2f} us; {:.2f} s to rank and build {} kernels, {:.2f} s for the reference, {:.3f} "
        "s "
        "to measure at {} sizes, {:.3f} s to store",
        title_of(space().workload), state_->microseconds, building_.count(), entries_.size(),
        (busy_ - building_).count(), measuring.count(), checks_.size(),
        (watch.elapsed() - measuring).count());
    state_->kernel = std::move(entries_[state_->serving()].candidate);
    entries_.clear();
    table_.reset();
  }

  void reject(const DefaultTable::Entry& entry, const Measurement& failure) {
    log(LogLevel::kWarning, "a kernel of {} has failed its check: {}", title_of(space().workload),
        failure.message);
    shop_->store.add(subject_of(space()), trial_of(entry.candidate, failure));
    rejections_.add(reason_of(failure));
    if (++failed_checks_ == kFailedChecksOfTask)
      refuse_as_nothing_valid(space(), rejections_.counted());
    table_->reject(entry);
    then_build(&FirstKernel::build_defaults);
  }

  void store_defaults(Seconds took) {
    Store& store = shop_->store;
    const Subject subject = subject_of(space());
    std::vector<std::string> recipes;
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Candidate& candidate = entries_[i].candidate;
      Piece& piece = state_->pieces[i];
      piece.trial = trial_of(candidate, {.status = Status::kRight, .timing = piece.time});
      piece.trial.id = store.add(subject, piece.trial);
      keep_binary(space(), store, candidate);
      recipes.push_back(recipe_of(candidate));
    }
    store.keep_only_binaries(subject, recipes);
    const Piece& last = state_->pieces.back();
    if (last.serves.empty()) {
      // A stored winner that does not build here may be faster.
      store.crown(last.trial.id, last.time, /*raced=*/false);
      store.set_baseline(subject, {.kind = Baseline::Kind::kDefaultSchedule, .time = last.time});
    } else {
      store.set_pieces(subject, state_->pieces);
    }
    store.add_search(subject, {.seconds = took.count(),
                               .ending = std::string(to_string(Ending::kTrials)),
                               .peaks = state_->roofline.peaks,
                               .rejections = rejections_.counted()});
  }

  TaskState* state_;
  Workshop* shop_;
  Rejections rejections_;
  std::optional<Loaded> stored_;
  std::optional<DefaultTable> table_;
  std::vector<DefaultTable::Entry> entries_;
  Checks checks_;
  int failed_checks_ = 0;
  /// What its kernels have taken the builders; and that with the reference.
  Seconds building_{};
  Seconds busy_{};
};

}  // namespace

void find_first_kernels(std::span<TaskState* const> states, Store& store, Measurer& measurer,
                        int threads) {
  // The worker and the compilers start while the first schedules are ranked.
  measurer.expect({});
  const bool has_ranges = std::ranges::any_of(
      states, [](const TaskState* state) { return !state->task->sizes.empty(); });
  measurer.warm_up_compilers(
      std::min(threads, static_cast<int>(states.size()) * (has_ranges ? 3 : 1)));

  CompileLimit compile_limit(/*holds_up_all=*/false);
  std::deque<FirstKernel> kernels;
  // Last, so that its threads have ended before the rest is destroyed.
  Workshop shop{store, measurer, static_cast<int>(ceil_div(threads, std::ssize(states))),
                compile_limit,
                Pipeline(measurer, threads, states.front()->space().target.is_cpu())};
  for (TaskState* state : states) {
    state->attempt([&] { kernels.emplace_back(*state, shop).start(); });
  }
  // The check's cases are found while the kernels are built.
  measurer.expect(map_to_vector(states, [](const TaskState* state) { return state->problem(); }));
  shop.pipeline.run("finding the first kernels");
}

}  // namespace tilewright
