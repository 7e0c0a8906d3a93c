#include "search/measure/candidate.h"

#include "codegen/cuda.h"
#include "lower/lower.h"
#include "schedule/state.h"

namespace tilewright {

Candidate make_candidate(Schedule schedule) {
  kir::Plan plan = lower(schedule.state().program, schedule.state().target);
  std::string source = print_cuda(plan);
  return {.schedule = std::move(schedule), .plan = std::move(plan), .source = std::move(source)};
}

void compile(Candidate& candidate) {
  candidate.binary = compile_cuda(candidate.source, candidate.plan.arch);
}

}  // namespace tilewright
