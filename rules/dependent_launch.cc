#include <algorithm>

#include "rules/rule_list.h"
#include "schedule/queries.h"

namespace tilewright {

void choose_launch(Schedule& schedule, BlockRef /*block*/) {
  constexpr std::string_view kName = "launch";
  const std::vector<Decision> taken = decisions_of(state_of(schedule).trace);
  if (!state_of(schedule).target.has_dependent_launch() || program_of(schedule).dependent_launch ||
      std::ranges::count(taken, kName, &Decision::name) != 0) {
    return;
  }
  if (schedule.sample_branch(kName, {"dependent", "plain"}) == 0) schedule.dependent_launch();
}

}  // namespace tilewright
