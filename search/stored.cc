#include "search/stored.h"

#include <algorithm>
#include <set>

#include "frontend/workload.h"
#include "search/program_facts.h"
#include "support/log.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string size_range_of(const Workload& workload) {
  return join(workload.impl().program.sizes, ",", [](const Var& size) {
    return fmt::format("{}..{}", size.range().min, size.range().max);
  });
}

bool lists(const std::vector<std::string>& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

Subject subject_of(const Workload& workload, const Target& target) {
  return {workload.impl().canonical, workload.text(), target.arch_name(), target.card};
}

Workload workload_of(const Subject& subject) {
  try {
    return parse(subject.workload);
  } catch (const InputError& error) {
    fail<InputError>("the database holds a workload that cannot be read: {}", error.what());
  }
}

std::string timed_sizes(const Workload& workload) {
  return join(largest_sizes(workload.impl().program), ",");
}

Status status_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::kRight:
      return Status::kRight;
    case Verdict::kWrong:
      return Status::kWrong;
    case Verdict::kFaulted:
      return Status::kFaulted;
    case Verdict::kTimedOut:
      return Status::kTimedOut;
  }
  bug("every verdict has a status");
}

RecordedTime recorded(const Timing& timing) { return {timing.microseconds, timing.spread}; }

std::uint64_t source_hash(const Candidate& candidate) { return stable_hash(candidate.source); }

std::vector<std::string> intrinsics_of(const Trace& trace) {
  std::set<std::string> families;
  for (const Step& step : trace) {
    for (const Step::Argument& argument : step.arguments) {
      const auto* name = std::get_if<IntrinsicName>(&argument.value.kind);
      if (name != nullptr) families.insert(name->family);
    }
  }
  return {families.begin(), families.end()};
}

Trial trial_of(const Candidate& candidate, const Measurement& measurement) {
  const Schedule& schedule = candidate.schedule;
  Trial trial{
      .status = status_of(measurement.verdict),
      .message = measurement.message,
      .size_range = size_range_of(schedule.workload()),
      .sizes = timed_sizes(schedule.workload()),
      .source_hash = source_hash(candidate),
      .intrinsics = intrinsics_of(schedule.state().trace),
      .trace = schedule.to_json(),
  };
  if (trial.status == Status::kRight && measurement.timing) {
    trial.time = recorded(*measurement.timing);
  }
  for (const auto& [name, choice] : decisions_of(schedule.state().trace)) {
    trial.decisions.emplace_back(name, choice);
  }
  return trial;
}

Decisions decisions_of(const Trial& trial) {
  Decisions decisions;
  decisions.reserve(trial.decisions.size());
  for (const auto& [name, choice] : trial.decisions) decisions.push_back({name, choice});
  return decisions;
}

bool is_allowed(const DesignSpace& space, const std::vector<std::string>& intrinsics) {
  if (space.families.empty() || !has_sum_of_products(space.workload.impl().program)) return true;
  std::vector<std::string> used;
  std::ranges::copy_if(intrinsics, std::back_inserter(used),
                       [](const std::string& family) { return lists(product_families(), family); });
  if (used.empty()) used.emplace_back("none");
  return std::ranges::all_of(
      used, [&](const std::string& family) { return lists(space.families, family); });
}

std::optional<Winner> best_record(const DesignSpace& space, const Store& store) {
  const Subject subject = subject_of(space.workload, space.target);
  const std::vector<Winner> winners = store.winners(subject);
  if (winners.empty()) return std::nullopt;
  if (is_allowed(space, winners.front().trial.intrinsics)) return winners.front();

  std::optional<Winner> best;
  for (const Trial& trial : store.trials(subject)) {
    if (!trial.time || !is_allowed(space, trial.intrinsics)) continue;
    if (!best || trial.time->microseconds < best->time.microseconds) {
      best = Winner{subject, trial, *trial.time};
    }
  }
  return best;
}

std::optional<Candidate> try_rebuild(const DesignSpace& space, const Trial& trial) {
  try {
    return rebuild(space, parse_trace(trial.trace).steps);
  } catch (const Error& error) {
    log(LogLevel::kWarning, "a stored schedule does not build here: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace tilewright
