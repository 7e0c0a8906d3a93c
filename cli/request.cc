#include "cli/request.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "analysis/program_facts.h"
#include "cli/outcome.h"
#include "frontend/text_file.h"
#include "frontend/workload.h"
#include "runtime/device.h"
#include "search/cost/roofline.h"
#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "support/log.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

constexpr size_t kMaxTraceFileBytes = size_t{1} << 26;
/// A 1024-cubed matmul, which takes about a minute.
constexpr double kLongSimulation = 0x1p31;

std::vector<DesignSpace> spaces_of(const std::vector<Task>& tasks, const Options& options) {
  const Target target = resolve_target(options.tuning.target);
  return map_to_vector(tasks, [&](const Task& task) {
    return design_space(task.workload(), target, options.tuning.intrinsics);
  });
}

}  // namespace

Request::Request(const Options& options)
    : options_(&options),
      tasks_(read_and_report_tasks(options)),
      spaces_(spaces_of(tasks_.tasks(), options)),
      store_(options.database) {
  if (options.trace) trace_ = read_trace_file(*options.trace);
  for (const DesignSpace& space : spaces_) traced(space);
}

Request::Request(const Options& options, std::vector<DesignSpace> spaces)
    : options_(&options), spaces_(std::move(spaces)), store_(options.database) {}

std::optional<Schedule> Request::traced(const DesignSpace& space) const {
  if (!trace_) return std::nullopt;
  const std::string file = options_->trace.value_or("");
  const std::vector<std::string> used = intrinsics_of(trace_->steps);
  if (!is_allowed(space, used)) {
    fail<InputError>("{} uses {}, which --intrinsics {} rules out", file,
                     used.empty() ? "no intrinsic" : join(used, ", "), join(space.families, ","));
  }
  try {
    return replay(trace_->steps, space.workload, space.target);
  } catch (const Error& error) {
    fail<InputError>("{}, for {} on {}: {}", file, title_of(space.workload),
                     space.target.arch_name(), error.what());
  }
}

std::optional<Candidate> Request::given(const DesignSpace& space) const {
  if (options_->sample) return sample_candidate(space, *options_->sample);
  if (trace_) return rebuild(space, trace_->steps);
  return std::nullopt;
}

Chosen Request::choose(const DesignSpace& space) const {
  if (std::optional<Candidate> candidate = given(space)) {
    return {Loaded::of(std::move(*candidate), Origin::kGiven), trace_ ? "trace" : "sample"};
  }
  Loaded loaded = load_best(space, store_, trust_in_database(*options_));
  const std::string target = name_of_target(space.target.card, space.target.arch_name());
  if (loaded.origin == Origin::kDefault) {
    log(LogLevel::kInfo, "using the default schedule for {}: {} has no tuned one", target,
        options_->database);
    return {std::move(loaded), "default"};
  }
  const bool own = loaded.origin == Origin::kTuned;
  log(LogLevel::kInfo, "using the schedule tuned {}on {}{}",
      loaded.tuned_as ? fmt::format("for {} ", title_of(*loaded.tuned_as)) : "", loaded.card,
      own ? "" : ", which is another card than the target, " + target);
  return {std::move(loaded), own ? "tuned" : "other_card"};
}

Exit Request::for_each_space(const std::function<Exit(const DesignSpace&)>& work) const {
  Exit worst = tasks_.left_out().empty() ? Exit::kDone : Exit::kFailed;
  for (const DesignSpace& space : spaces_) {
    try {
      worst = std::max(worst, work(space));
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      print_failure(*options_, space, store_, error.what());
      worst = Exit::kFailed;
    }
  }
  return worst;
}

TaskList read_and_report_tasks(const Options& options) {
  TaskList list = read_tasks(options.workload, options.host.read_model);
  for (const Remark& note : list.notes()) log(LogLevel::kWarning, "{}", to_string(note));
  for (const Remark& call : list.left_out()) print_error(to_string(call));
  return list;
}

SavedTrace read_trace_file(const std::string& path) {
  const std::string bytes = read_bytes(path, kMaxTraceFileBytes);
  try {
    return parse_trace(decode_text(bytes));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path, error.what());
  }
}

Trust trust_in_database(const Options& options) {
  return options.names_database ? Trust::kAnyCode : Trust::kOwnCode;
}

bool is_selected(const Options& options, const Subject& subject) {
  if (options.tuning.target == "auto") return true;
  const Target target = resolve_target(options.tuning.target);
  if (target.card.empty()) return subject.architecture == target.arch_name();
  return subject.card == target.card && target.takes_schedules_of(subject.architecture);
}

void warn_if_long_to_simulate(const Workload& workload, std::span<const int64_t> sizes) {
  const double operations = count_operations(impl_of(workload).program, sizes);
  if (operations < kLongSimulation) return;
  log(LogLevel::kWarning, "simulating {:.2g} operations will take long; smaller sizes are quicker",
      operations);
}

Store open_existing(const std::string& path) {
  Store store(path);
  if (!std::filesystem::exists(path)) fail<InputError>("there is no database {}", path);
  return store;
}

void check_target_name(const Options& options) {
  if (options.tuning.target != "auto") resolve_target(options.tuning.target);
}

std::vector<Subject> selected_subjects(const Options& options, const Store& store) {
  check_target_name(options);
  std::vector<Subject> subjects = store.subjects();
  std::erase_if(subjects, [&](const Subject& subject) { return !is_selected(options, subject); });
  return subjects;
}

Peaks peaks_on_record(const Subject& subject, const Workload& workload, const Store& store) {
  const std::vector<SearchSummary> searches = store.searches(subject);
  if (!searches.empty()) return searches.back().peaks;
  const std::optional<Target> target = architecture(subject.architecture);
  return target ? peaks_of(workload, *target) : Peaks();
}

void refuse_to_replace_database(const std::filesystem::path& destination) {
  std::error_code missing;
  // To read from a pipe or a terminal would wait for ever.
  if (!std::filesystem::is_regular_file(destination, missing)) return;
  std::ifstream file(destination, std::ios::binary);
  if (take_up_to(file, kSqliteMark.size()) != kSqliteMark) return;
  fail<InputError>("the output would replace the database {}; name another file",
                   destination.string());
}

}  // namespace tilewright::cli
