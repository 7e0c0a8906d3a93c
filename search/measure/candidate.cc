#include "search/measure/candidate.h"

#include "codegen/source.h"
#include "schedule/state.h"
#include "search/measure/compiler_pool.h"
#include "search/measure/computations.h"

namespace tilewright {

Candidate make_candidate(Schedule schedule) {
  kir::Plan plan = computation_of(schedule.workload())->lower(schedule);
  std::string source = print_source(plan);
  return {.schedule = std::move(schedule), .plan = std::move(plan), .source = std::move(source)};
}

void compile(Candidate& candidate) {
  const int arch = candidate.plan.arch;
  candidate.binary = !is_cpu(arch) && Deadline::current().is_set()
                         ? CompilerPool::shared()->compile(candidate.source, arch)
                         : compile_source(candidate.source, arch);
}

void refuse_if_slow(const Binary& binary) {
  if (binary.slowness) refuse("{}", *binary.slowness);
}

Candidate make_reference(const Workload& workload, const Target& target) {
  try {
    Candidate reference{make_schedule(workload, target),
                        computation_of(workload)->reference(target)};
    reference.source = print_source(reference.plan);
    compile(reference);
    return reference;
  } catch (const ScheduleError& error) {
    // As a ScheduleError, it would be taken for one candidate's fault.
    fail<Error>("cannot build the reference kernel: {}", error.what());
  }
}

}  // namespace tilewright
