#include "lower/lower.h"
#include "postprocs/postprocs.h"
#include "schedule/state.h"

namespace tilewright {

// Lowering is the one judge of what a target can run, so nothing is restated here.
void verify_target(Schedule& schedule) {
  lower(state_of(schedule).program, state_of(schedule).target);
}

}  // namespace tilewright
