// Each call opens the database anew, so that any number of Python's threads may share one.

#include <nanobind/stl/tuple.h>

#include "python/native/crossing.h"
#include "runtime/device.h"
#include "search/api/load.h"
#include "search/api/search.h"
#include "search/api/tune_model.h"
#include "search/api/verdicts.h"

namespace tilewright::python {
namespace {

namespace fs = std::filesystem;

/// Shows a search's progress to Python. What that raises, Ctrl-C included, ends the search, and is
/// raised again once the search has stored what it has.
class Watcher {
 public:
  explicit Watcher(nb::handle on_progress) : on_progress_(on_progress) {}

  bool tell(const Progress& progress) {
    return goes_on([&] {
      return nb::cast<bool>(on_progress_(progress.trials, progress.failed,
                                         progress.best_microseconds, progress.elapsed.count()));
    });
  }

  /// For work that has no progress to show.
  bool has_no_signal() {
    return goes_on([] { return true; });
  }

  void raise_again() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  bool goes_on(const std::function<bool()>& ask) {
    if (raised_) return false;
    return call_python([&] {
      try {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        relay_log();
        return ask();
      } catch (const nb::python_error&) {
        raised_ = std::current_exception();
        return false;
      }
    });
  }

  nb::handle on_progress_;
  std::exception_ptr raised_;
};

auto tune_one(const Workload& workload, const fs::path& path, std::optional<double> time,
              std::optional<int64_t> trials, std::uint64_t seed, std::string target,
              std::vector<std::string> intrinsics, nb::handle on_progress) {
  Watcher watcher(on_progress);
  const TuneOptions options{.time = std::optional<Seconds>(time),
                            .trials = trials,
                            .seed = seed,
                            .target = std::move(target),
                            .intrinsics = std::move(intrinsics),
                            .on_progress = [&](const Progress& now) { return watcher.tell(now); }};
  const TuneResult result = call_library([&] {
    Database database(path);
    return tune(workload, database, options);
  });
  watcher.raise_again();
  return std::tuple(result.microseconds, result.spread, result.trials, result.failed);
}

/// A workload, its count and its sizes; and its microseconds, or else its failure.
using TaskRow = std::tuple<Workload, int64_t, std::vector<int64_t>>;
using TunedRow = std::pair<std::optional<double>, std::optional<std::string>>;

std::vector<TunedRow> tune_tasks(const std::vector<TaskRow>& rows, const fs::path& path,
                                 double time, const std::string& target_name) {
  const Target target = measurable_target(target_name);
  std::vector<ModelTask> tasks;
  tasks.reserve(rows.size());
  for (const auto& [workload, count, sizes] : rows) {
    tasks.push_back({design_space(workload, target), count, sizes});
  }
  Watcher watcher({});
  const Deadline::Scope scope(Deadline().asking([&] { return watcher.has_no_signal(); }));
  Store store(path);
  std::vector<TunedRow> results;
  for (TaskOutcome& tuned : tune_model(tasks, store, *make_measurer(target), Seconds(time))) {
    results.emplace_back(tuned.microseconds, std::move(tuned.failure));
  }
  watcher.raise_again();
  return results;
}

using Times = std::pair<std::optional<double>, std::optional<double>>;
using VerdictRow = std::tuple<Workload, std::string, std::optional<double>, std::optional<double>>;

std::vector<std::optional<Times>> read_verdicts(
    const fs::path& path, const std::string& target_name,
    const std::vector<std::pair<Workload, std::string>>& races) {
  return call_library([&] {
    const Store store(path);
    const Target target = resolve_target(target_name);
    std::vector<std::optional<Times>> found;
    for (const auto& [workload, rival] : races) {
      const std::optional<Verdict> verdict = standing_verdict(workload, target, rival, store);
      found.push_back(verdict ? std::optional(Times(verdict->ours, verdict->theirs))
                              : std::nullopt);
    }
    return found;
  });
}

void write_verdicts(const fs::path& path, const std::string& target_name,
                    const std::vector<VerdictRow>& rows) {
  if (rows.empty()) return;
  call_library([&] {
    Store store(path);
    const Target target = resolve_target(target_name);
    store.together([&] {
      for (const auto& [workload, rival, ours, theirs] : rows) {
        store_verdict(workload, target, rival, {ours, theirs}, store);
      }
    });
    return true;
  });
}

std::string revision_of(const fs::path& path, const std::string& target_name, bool writes) {
  return call_library([&] {
    Store store(path);
    const Target target = resolve_target(target_name);
    return writes ? store.revision(target.arch_name(), target.card)
                  : store.digest(target.arch_name(), target.card);
  });
}

Trust trust_in(bool is_named) { return is_named ? Trust::kAnyCode : Trust::kOwnCode; }

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def(
      "check_database", [](const fs::path& path) { call_library([&] { return Database(path); }); },
      "path"_a);
  module.def("tune", tune_one, "workload"_a, "path"_a, "time"_a.none(), "trials"_a.none(), "seed"_a,
             "target"_a, "intrinsics"_a, "on_progress"_a);
  module.def(
      "tune_model",
      [](const std::vector<TaskRow>& tasks, const fs::path& path, double time,
         const std::string& target) {
        return call_library([&] { return tune_tasks(tasks, path, time, target); });
      },
      "tasks"_a, "path"_a, "time"_a, "target"_a);
  module.def("verdicts", read_verdicts, "path"_a, "target"_a, "races"_a);
  module.def("store_verdicts", write_verdicts, "path"_a, "target"_a, "verdicts"_a);
  module.def("revision", revision_of, "path"_a, "target"_a, "writes"_a);
  module.def(
      "load_tuned",
      [](const Workload& workload, const fs::path& path, const std::string& target, bool is_named) {
        return call_library(
            [&] { return load_tuned(workload, Store(path), target, trust_in(is_named)); });
      },
      "workload"_a, "path"_a, "target"_a, "is_named"_a);
  module.def(
      "load",
      [](const Workload& workload, const fs::path& path, const std::string& target, bool is_named) {
        return call_library(
            [&] { return load(workload, Store(path), target, trust_in(is_named)); });
      },
      "workload"_a, "path"_a, "target"_a, "is_named"_a);
  module.def(
      "tuned_cover",
      [](const Workload& workload, const fs::path& path, std::string_view target) {
        return call_library([&] {
          return tuned_cover(space_without_rules(workload, resolve_target(target)), Store(path));
        });
      },
      "workload"_a, "path"_a, "target"_a);
}

}  // namespace tilewright::python
