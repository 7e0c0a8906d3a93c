// Making, copying and replaying schedules. The steps are defined beside their primitives.

#include <algorithm>

#include "analysis/in_place.h"
#include "frontend/workload.h"
#include "ir/print.h"
#include "schedule/primitives.h"
#include "support/text.h"

namespace tilewright {
namespace {

Schedule::State initial_state(const Workload& workload, const Target& target) {
  return {workload, target, with_aliases_marked(impl_of(workload).program)};
}

Target named_architecture(std::string_view name) {
  const std::optional<Target> target = architecture(name);
  if (!target) {
    fail<InputError>("unknown architecture '{}': use {}", name, architecture_names());
  }
  return *target;
}

/// Every pass recurses over the tree, and a saved trace could split a loop without end.
void check_nesting(const Body& body) {
  constexpr int kMaxNesting = 256;
  if (summarize(body).depth > kMaxNesting) refuse("loops are nested at most {} deep", kMaxNesting);
}

void replay_step(Schedule::State& state, const Step& step) {
  const auto* found = std::ranges::find(kPrimitives, step.primitive, &Primitive::name);
  if (found == kPrimitives.end()) fail<InputError>("there is no such primitive");

  ValueList values;
  for (const std::string_view parameter : (*found)->parameters) {
    if (parameter.empty()) break;
    const auto argument = std::ranges::find(step.arguments, parameter, &Step::Argument::name);
    if (argument == step.arguments.end()) fail<InputError>("it lacks the argument '{}'", parameter);
    values.push_back(argument->value);
  }
  if (values.size() != step.arguments.size()) {
    fail<InputError>("it has {} arguments, but takes {}", step.arguments.size(), values.size());
  }
  run_step(state, **found, std::move(values));
  check_nesting(state.program.body);
  if (state.trace.back().results != step.results) {
    refuse("{}: it has {} results here, and had {} when it was recorded", step.primitive,
           state.trace.back().results, step.results);
  }
}

}  // namespace

Schedule::Schedule(State state) : state_(std::make_unique<State>(std::move(state))) {}
Schedule::Schedule(const Workload& workload, std::string_view architecture)
    : Schedule(initial_state(workload, named_architecture(architecture))) {}
Schedule::Schedule(const Schedule& other) : Schedule(*other.state_) {}
Schedule::Schedule(Schedule&& other) noexcept = default;
Schedule& Schedule::operator=(Schedule&& other) noexcept = default;
Schedule::~Schedule() = default;

Schedule& Schedule::operator=(const Schedule& other) {
  if (this != &other) state_ = std::make_unique<State>(*other.state_);
  return *this;
}

const Workload& Schedule::workload() const { return state_->workload; }
std::string Schedule::ir() const { return to_string(state_->program); }
std::string Schedule::trace() const { return to_string(state_->trace); }

std::string Schedule::to_json() const {
  return tilewright::to_json({state_->workload, state_->target, state_->trace});
}

Schedule Schedule::from_json(std::string_view json) {
  const SavedTrace saved = parse_trace(json);
  return replay(saved.steps, saved.workload, saved.target);
}

Schedule make_schedule(const Workload& workload, const Target& target, Chooser chooser) {
  Schedule::State state = initial_state(workload, target);
  state.chooser = std::move(chooser);
  return detail::Internals::make<Schedule>(std::move(state));
}

Schedule replay(const Trace& trace, const Workload& workload, const Target& target) {
  Schedule::State state = initial_state(workload, target);
  for (size_t i = 0; i < trace.size(); ++i) {
    try {
      replay_step(state, trace[i]);
    } catch (const ScheduleError& error) {
      refuse("step {} does not apply: {}", i + 1, error.what());
    } catch (const InputError& error) {
      fail<InputError>("step {} ({}): {}", i + 1, trace[i].primitive, error.what());
    }
  }
  return detail::Internals::make<Schedule>(std::move(state));
}

}  // namespace tilewright
