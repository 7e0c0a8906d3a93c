// Lowering a schedule, and checking its kernels against the evaluator.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "codegen/source.h"
#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "lower/lower.h"
#include "postprocs/postprocs.h"
#include "rules/rules.h"
#include "runtime/compile.h"
#include "runtime/run_on_device.h"
#include "schedule/state.h"
#include "search/measure/candidate.h"
#include "search/measure/check.h"
#include "support/random.h"

namespace tilewright::testing {

inline Target hopper() { return *architecture("sm_90"); }

inline Target with_processors(int64_t processors) {
  Target target = hopper();
  target.processors = processors;
  return target;
}

inline kir::Plan plan_of(const Schedule& schedule) {
  return lower(state_of(schedule).program, state_of(schedule).target);
}

inline std::string source_of(const Schedule& schedule) { return print_source(plan_of(schedule)); }

/// Throws ScheduleError for slow code, as a search would.
inline Binary fast_binary(const kir::Plan& plan) {
  Binary binary = compile_source(print_source(plan), plan.arch);
  refuse_if_slow(binary);
  return binary;
}

inline Schedule saved_and_replayed(const Schedule& schedule) {
  const SavedTrace saved = parse_trace(schedule.to_json());
  return replay(saved.steps, saved.workload, state_of(schedule).target);
}

/// Runs the rules and the postprocessors.
inline Schedule derived(const Workload& workload, const Chooser& chooser,
                        const Target& target = hopper()) {
  Schedule schedule = make_schedule(workload, target, chooser);
  apply_rules(schedule, default_rules(target));
  for (const Postproc& postproc : default_postprocs()) postproc(schedule);
  return schedule;
}

/// Takes the named choices, which must be on offer, and the first of every other decision.
inline Chooser choosing(std::map<std::string, std::string> choices) {
  return
      [choices = std::move(choices)](std::string_view name, std::span<const std::string> options) {
        const auto wanted = choices.find(std::string(name));
        if (wanted == choices.end()) return size_t{0};
        const auto found = std::ranges::find(options, wanted->second);
        if (found == options.end())
          throw Error(wanted->second + " is no choice of " + wanted->first);
        return static_cast<size_t>(found - options.begin());
      };
}

inline Chooser at_random(Random& random) {
  return [&random](std::string_view, std::span<const std::string> options) {
    return static_cast<size_t>(random.below(std::ssize(options)));
  };
}

/// The workload and the decisions, for a failure's message.
inline std::string summary_of(const Schedule& schedule) {
  std::string text = schedule.workload().text() + "\n";
  for (const auto& [name, choice] : decisions_of(state_of(schedule).trace)) {
    text += fmt::format(" {}={}", name, choice);
  }
  return text;
}

inline ::testing::AssertionResult verdict(const Schedule& schedule,
                                          const std::optional<std::string>& fault) {
  if (!fault) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << *fault << "\n" << summary_of(schedule);
}

/// By default in the case of whole numbers alone, which is the one that shows a misplaced term.
inline ::testing::AssertionResult is_right_in_simulator(const Schedule& schedule,
                                                        const std::vector<int64_t>& sizes = {},
                                                        size_t cases = 1) {
  return verdict(schedule,
                 check_in_simulator(schedule.workload(), plan_of(schedule), sizes, 1, cases));
}

/// On the device that the plan is for.
inline std::optional<std::string> fault_on_device(const Workload& workload, const kir::Plan& plan,
                                                  const Binary& binary,
                                                  std::span<const int64_t> sizes,
                                                  size_t cases = kAllCases) {
  const auto run = [&](std::span<const Tensor> inputs) {
    return run_on_device(plan, binary, inputs, sizes);
  };
  return check_on_host(workload, run, sizes, 1, cases);
}

/// Throws ScheduleError if the compiler rejects the kernel, as a search would.
inline ::testing::AssertionResult is_right_on_device(const Schedule& schedule,
                                                     const std::vector<int64_t>& sizes = {},
                                                     size_t cases = 1) {
  const kir::Plan plan = plan_of(schedule);
  const Binary binary = fast_binary(plan);
  try {
    return verdict(schedule, fault_on_device(schedule.workload(), plan, binary, sizes, cases));
  } catch (const Error& error) {
    return verdict(schedule, error.what());
  }
}

/// Small whole numbers, scaled by a power of two.
inline std::vector<Tensor> exact_inputs(const Workload& workload,
                                        std::span<const int64_t> sizes = {}) {
  return inputs_from(computation_of(workload)->check_cases(sizes, 1).front(),
                     impl_of(workload).program, sizes);
}

}  // namespace tilewright::testing
