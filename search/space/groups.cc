#include "search/space/groups.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "frontend/canonical.h"
#include "frontend/workload.h"
#include "ir/tree.h"
#include "rules/statement_groups.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// The kind of launch holds for all kernels, so no group may decide it. A dependent one hides the
/// gaps between them.
void launch_groups_dependently(Schedule& schedule) {
  if (state_of(schedule).target.has_dependent_launch()) schedule.dependent_launch();
}

DesignSpace space_of_group(DesignSpace space, Program program, const std::string& canonical) {
  space.group = blocks_of(program).back()->name;
  space.workload = make_workload({.text = canonical,
                                  .source = canonical,
                                  .canonical = canonical,
                                  .program = std::move(program)});
  space.decide = launch_groups_dependently;
  return space;
}

void shift_results(Value& value, int by) {
  if (auto* result = std::get_if<ResultNumber>(&value.kind)) {
    *result = static_cast<ResultNumber>(static_cast<int>(*result) + by);
  } else if (auto* list = std::get_if<ValueList>(&value.kind)) {
    for (Value& item : *list) shift_results(item, by);
  }
}

}  // namespace

std::vector<GroupKind> group_kinds(const DesignSpace& space) {
  const Program& program = impl_of(space.workload).program;
  DesignSpace undivided = space;
  undivided.is_divisible = false;
  std::vector<StatementGroup> groups;
  if (space.is_divisible) groups = partition_statements(program);
  if (groups.size() < 2) return {{std::move(undivided), {0}}};

  std::vector<GroupKind> kinds;
  std::map<std::string, size_t> known;
  for (const StatementGroup& group : std::views::reverse(groups)) {
    Program own = program_of_group(program, group);
    const auto [entry, is_new] = known.try_emplace(canonical_text(own), kinds.size());
    if (is_new) kinds.push_back({space_of_group(undivided, std::move(own), entry->first)});
    kinds[entry->second].starts.push_back(group.first);
  }
  return kinds;
}

bool is_undivided(std::span<const GroupKind> kinds) {
  return kinds.size() == 1 && kinds.front().starts.size() == 1;
}

Trace join_traces(std::span<const GroupKind> kinds, std::span<const Trace> traces) {
  // The last group comes first. All statements before a group's own are then still one block each,
  // and no step reshapes a tensor that a later group reads.
  std::map<size_t, size_t, std::greater<>> kinds_by_start;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    for (const size_t start : kinds[kind].starts) kinds_by_start[start] = kind;
  }
  Trace joined;
  int results = 0;
  for (const auto& [start, kind] : kinds_by_start) {
    const int earlier_results = results;
    for (Step step : traces[kind]) {
      if (step.primitive == kDependentLaunch.name && !joined.empty()) continue;
      if (step.primitive == kSampleCategorical.name) {
        if (start != kinds[kind].starts.front()) continue;
        auto& name = std::get<std::string>(step.arguments.front().value.kind);
        name = decision_in_group(kinds[kind].space.group, name);
      } else if (step.primitive == kGetBlock.name) {
        std::get<int64_t>(step.arguments.front().value.kind) += static_cast<int64_t>(start);
      }
      for (Step::Argument& argument : step.arguments)
        shift_results(argument.value, earlier_results);
      results += step.results;
      joined.push_back(std::move(step));
    }
  }
  return joined;
}

}  // namespace tilewright
