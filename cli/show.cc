#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "frontend/workload.h"
#include "ir/kernel_print.h"
#include "lower/lower.h"
#include "schedule/state.h"
#include "search/api/describe_space.h"
#include "support/log.h"

namespace tilewright::cli {
namespace {

std::string schedule_as(const Options& options, const Schedule& schedule) {
  const Schedule::State& state = state_of(schedule);
  if (options.after) return lowered_after(state.program, state.target, *options.after);
  const Stage stage = options.stage;
  if (stage == Stage::kTrace) return schedule.trace();
  if (stage == Stage::kJson) return schedule.to_json();
  if (stage == Stage::kIr) return schedule.ir();
  const Candidate lowered = make_candidate(schedule);
  return stage == Stage::kLowered ? to_string(lowered.plan) : lowered.source;
}

/// A stage's text, and the plans of the kernels that it comes from, if it comes from any.
struct Shown {
  std::string text;
  std::vector<kir::Plan> plans;
};

/// A user's trace is taken only as far as the stage, so that one which fails later can be read.
Shown shown_of_trace(const Options& options, const Schedule& schedule) {
  Shown shown{schedule_as(options, schedule)};
  try {
    if (options.json) shown.plans.push_back(make_candidate(schedule).plan);
  } catch (const ScheduleError& error) {
    log(LogLevel::kInfo, "the trace makes no kernel: {}", error.what());
  }
  return shown;
}

Shown shown_of(const Options& options, const Request& request, const DesignSpace& space) {
  const Stage stage = options.stage;
  if (stage == Stage::kProgram) return {impl_of(space.workload).source};
  if (stage == Stage::kSpace) return {to_string(describe_space(space))};
  if (stage == Stage::kPtx && space.target.is_cpu()) {
    fail<InputError>("{} has no PTX; use --as source, or a GPU's --target",
                     space.target.arch_name());
  }
  if (const std::optional<Schedule> traced = request.traced(space); traced && stage != Stage::kPtx)
    return shown_of_trace(options, *traced);

  const Loaded kernels = request.choose(space).kernels;
  if (kernels.parts.size() > 1) {
    log(LogLevel::kInfo,
        "of its {} kernels, this is the one for the largest sizes; name a size to see another",
        kernels.parts.size());
  }
  const Candidate& largest = kernels.largest();
  Shown shown{stage == Stage::kPtx ? largest.binary.ptx : schedule_as(options, largest.schedule)};
  for (const Loaded::Part& part : kernels.parts) shown.plans.push_back(part.candidate.plan);
  return shown;
}

}  // namespace

Exit show_command(const Options& options) {
  if (options.after && options.stage != Stage::kLowered) {
    fail<InputError>("--after names a pass of lowering, so it needs --as lowered");
  }
  const Request request(options);
  return request.for_each_space([&](const DesignSpace& space) {
    const auto [text, plans] = shown_of(options, request, space);
    if (options.stage == Stage::kJson) {
      print_result(text);
    } else if (options.json) {
      print_result(Object(space.workload)
                       .set("target", space.target.arch_name())
                       .set_launch(plans)
                       .set("text", text)
                       .line());
    } else {
      if (request.spaces().size() > 1) print_result("# " + title_of(space.workload));
      print_result(text);
    }
    return Exit::kDone;
  });
}

}  // namespace tilewright::cli
