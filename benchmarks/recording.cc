#include "benchmarks/recording.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>
#include <utility>

#include "analysis/program_facts.h"
#include "frontend/workload.h"
#include "schedule/queries.h"
#include "search/space/mutators.h"
#include "support/text.h"

namespace tilewright::benchmarks {
namespace {

std::vector<std::string> words_of(const std::string& line) {
  std::istringstream stream(line);
  return {std::istream_iterator<std::string>(stream), {}};
}

Record record_of(const std::vector<std::string>& names, const std::string& line) {
  std::istringstream stream(line);
  Record record;
  if (!(stream >> record.microseconds) || record.microseconds <= 0) {
    fail<InputError>("a record must start with a time above 0");
  }
  const std::vector<std::string> choices{std::istream_iterator<std::string>(stream), {}};
  if (choices.size() != names.size()) {
    fail<InputError>("there are {} choices for {} decisions", choices.size(), names.size());
  }
  for (size_t i = 0; i < names.size(); ++i) record.decisions.push_back({names[i], choices[i]});
  return record;
}

/// Takes the rest of a `cpu` line.
Target cpu_of(const std::string& text) {
  std::istringstream stream(text);
  std::string name;
  stream >> name;
  Target cpu = architecture(name).value_or(Target{});
  stream >> cpu.processors >> cpu.clock_hz >> cpu.l1_bytes >> cpu.l2_bytes >> cpu.l3_bytes;
  if (!stream || !cpu.is_cpu() || cpu.processors <= 0 || cpu.clock_hz <= 0) {
    fail<InputError>("a cpu needs its architecture, cores, clock and the bytes of its 3 caches");
  }
  return cpu;
}

void read_file(const std::filesystem::path& path, std::vector<Recording>& recordings) {
  std::ifstream file(path);
  if (!file) fail<InputError>("cannot read {}", path.string());
  const size_t earlier = recordings.size();
  std::string program;
  std::vector<std::string> names;
  Target target = architecture("sm_90").value_or(Target{});
  int number = 1;
  try {
    for (std::string line; std::getline(file, line); ++number) {
      if (line.empty() || line.starts_with('#')) continue;
      const std::string keyword = line.substr(0, line.find(' '));
      if (keyword == "workload") {
        program += line.substr(std::min(line.size(), keyword.size() + 1)) + "\n";
      } else if (keyword == "cpu") {
        target = cpu_of(line.substr(keyword.size()));
      } else if (keyword == "bandwidth") {
        double& rate = target.dram_bytes_per_second;
        if (!(std::istringstream(line.substr(keyword.size())) >> rate) || rate <= 0)
          fail<InputError>("a bandwidth must be above 0");
      } else if (keyword == "decisions") {
        names = words_of(line.substr(keyword.size()));
      } else {
        if (!program.empty()) recordings.push_back({parse(std::exchange(program, {})), target});
        if (recordings.size() == earlier) fail<InputError>("a record comes before any workload");
        recordings.back().records.push_back(record_of(names, line));
      }
    }
  } catch (const InputError& error) {
    fail<InputError>("{}:{}: {}", path.string(), number, error.what());
  }
}

}  // namespace

std::vector<Recording> read_recordings(std::span<const std::filesystem::path> files) {
  std::vector<Recording> recordings;
  for (const std::filesystem::path& path : files) read_file(path, recordings);
  return recordings;
}

std::string to_string(const Recording& recording) {
  const Target& target = recording.target;
  std::string text;
  if (target.is_cpu()) {
    text = fmt::format("cpu {} {} {:.3g} {} {} {}\n", target.arch_name(), target.processors,
                       target.clock_hz, target.l1_bytes, target.l2_bytes, target.l3_bytes);
  }
  text += fmt::format("bandwidth {:.3g}\n", target.dram_bytes_per_second);
  std::istringstream program(recording.workload.text());
  for (std::string line; std::getline(program, line);) {
    if (!line.empty() && !line.starts_with('#')) text += "workload " + line + "\n";
  }
  std::map<std::string, std::string> tables;
  for (const auto& [decisions, microseconds] : recording.records) {
    tables[join(decisions, " ", &Decision::name)] +=
        fmt::format("{:.4g} {}\n", microseconds, join(decisions, " ", &Decision::choice));
  }
  for (const auto& [names, rows] : tables) text += fmt::format("decisions {}\n{}", names, rows);
  return text;
}

std::string label_of(const Workload& workload) {
  constexpr size_t kLongest = 60;
  std::string text = workload.text();
  if (const size_t last = text.rfind("output "); last != std::string::npos) text.erase(0, last);
  return text.substr(0, std::min(kLongest, text.find('\n')));
}

std::optional<Schedule> schedule_of(const DesignSpace& space, const Record& record) {
  Schedule schedule = make_schedule(space.workload, space.target, keeping(record.decisions));
  try {
    apply_rules(schedule, space.rules);
    // It refuses a kernel that does not fit the target.
    space.estimate(schedule, largest_sizes(program_of(schedule)));
  } catch (const ScheduleError&) {
    return std::nullopt;
  }
  const Decisions taken = decisions_of(state_of(schedule).trace);
  for (const Decision& recorded : record.decisions) {
    if (std::ranges::count(taken, recorded) == 0) return std::nullopt;
  }
  return schedule;
}

}  // namespace tilewright::benchmarks
