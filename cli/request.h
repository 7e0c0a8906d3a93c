// What the commands share: reading and checking their workloads, databases and traces.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/options.h"
#include "database/store.h"
#include "frontend/workload_file.h"
#include "search/api/load.h"

namespace tilewright::cli {

struct Chosen {
  Loaded kernels;
  /// "tuned", "other_card", "default", "sample" or "trace".
  std::string origin;
};

/// A command's workloads, database and trace, all read and checked.
class Request {
 public:
  /// Throws InputError.
  explicit Request(const Options& options);
  /// For workloads that the command does not name. It has no `tasks`.
  Request(const Options& options, std::vector<DesignSpace> spaces);

  const std::vector<Task>& tasks() const { return tasks_.tasks(); }
  const std::vector<DesignSpace>& spaces() const { return spaces_; }
  /// How often the command names the workload of one of those.
  int64_t count_of(const DesignSpace& space) const {
    return tasks_.tasks()[&space - spaces_.data()].count;
  }
  Store& store() { return store_; }

  /// The trace of `--trace`, applied. Throws InputError, naming a step that does not apply.
  std::optional<Schedule> traced(const DesignSpace& space) const;
  /// The schedule of `--trace` or `--sample`, compiled.
  std::optional<Candidate> given(const DesignSpace& space) const;
  /// That, or else the best that the database has, or else the default. Logs which.
  Chosen choose(const DesignSpace& space) const;

  /// Does `work` for each workload. One that fails is reported, and does not stop the rest.
  /// A call that its file could not express counts as a failure.
  Exit for_each_space(const std::function<Exit(const DesignSpace&)>& work) const;

 private:
  const Options* options_;
  TaskList tasks_;
  std::vector<DesignSpace> spaces_;
  Store store_;
  std::optional<SavedTrace> trace_;
};

/// Reads the command's WORKLOAD, and says what it passed over or left out. Throws InputError.
TaskList read_and_report_tasks(const Options& options);

/// Throws InputError, naming the file.
SavedTrace read_trace_file(const std::string& path);

/// A database that `--db` does not name may have come with the folder.
Trust trust_in_database(const Options& options);

/// Whether records of this card and architecture are among those that `--target` names.
bool is_selected(const Options& options, const Subject& subject);

/// Warns of a simulation that will take minutes.
void warn_if_long_to_simulate(const Workload& workload, std::span<const int64_t> sizes);

// ---- For the commands that work on a whole database ----

/// What every SQLite file starts with.
inline constexpr std::string_view kSqliteMark = "SQLite format 3";

/// Throws InputError if there is no such file.
Store open_existing(const std::string& path);

/// Throws InputError for a bad `--target`, which an empty database would not show up.
void check_target_name(const Options& options);

/// Those that `--target` names, oldest first.
std::vector<Subject> selected_subjects(const Options& options, const Store& store);

/// Those of the subject's card, as its latest search found them; else those of its architecture.
Peaks peaks_on_record(const Subject& subject, const Workload& workload, const Store& store);

/// Throws InputError if a file that is to be written is an SQLite database, ours or another.
void refuse_to_replace_database(const std::filesystem::path& destination);

}  // namespace tilewright::cli
