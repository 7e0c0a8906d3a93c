#include <algorithm>

#include "rules/rule_list.h"
#include "schedule/queries.h"

namespace tilewright {

void choose_launch(Schedule& schedule, BlockRef /*block*/) {
  constexpr std::string_view kName = "launch";
  constexpr int kFirstArchitecture = 90;
  const std::vector<Decision> taken = decisions_of(schedule.state().trace);
  if (schedule.state().target.arch < kFirstArchitecture ||
      std::ranges::count(taken, kName, &Decision::name) != 0) {
    return;
  }
  if (schedule.sample_branch(kName, {"dependent", "plain"}) == 0) schedule.dependent_launch();
}

}  // namespace tilewright
