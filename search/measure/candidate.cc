#include "search/measure/candidate.h"

#include "analysis/in_place.h"
#include "codegen/source.h"
#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "lower/lower.h"
#include "operators/operator.h"
#include "rules/rules.h"
#include "schedule/state.h"
#include "search/check/indices.h"
#include "search/check/inputs.h"
#include "search/measure/compiler_pool.h"
#include "search/measure/kernel_names.h"

namespace tilewright {
namespace {

class LoopNests final : public Computation {
 public:
  using Computation::Computation;

  std::vector<Tensor> evaluate(std::span<const Tensor> inputs,
                               std::span<const int64_t> sizes) const override {
    return tilewright::evaluate(program(), inputs, sizes);
  }

  bool may_run_in_place(BufferId input, BufferId output) const override {
    return tilewright::may_run_in_place(program(), input, output);
  }

  std::vector<Patterns> check_cases(std::span<const int64_t> sizes,
                                    std::uint64_t seed) const override {
    const InputSource source(Statements(program(), sizes), seed);
    return {source.draw(source.exact_styles())};
  }

  bool is_exact() const override { return false; }

  Patterns timing_case(std::span<const int64_t> sizes) const override {
    const std::map<BufferId, IndexValues> tables = index_values_of(Statements(program(), sizes));
    Patterns patterns;
    for (const BufferId input : program().with_role(BufferRole::kInput)) {
      const DType type = program().buffer(input).type;
      const Contents contents = contents_of(program(), input);
      patterns.push_back(tables.contains(input) && contents == Contents::kNumbers
                             ? timing_indices(type, tables.at(input), patterns.size())
                             : timing_pattern(type, patterns.size(), contents));
    }
    return patterns;
  }

  kir::Plan lower(const Schedule& schedule) const override {
    return tilewright::lower(state_of(schedule).program, state_of(schedule).target);
  }

  kir::Plan reference(const Target& target) const override {
    return lower(reference_schedule(workload(), target));
  }
};

}  // namespace

std::shared_ptr<const Computation> computation_of(const Workload& workload) {
  if (std::shared_ptr<const Operator> own = operator_of(workload)) return own;
  return std::make_shared<const LoopNests>(workload);
}

Candidate make_candidate(Schedule schedule) {
  kir::Plan plan = computation_of(schedule.workload())->lower(schedule);
  // A CPU's profiler sees the name of the library, and none of its functions'. So C does without
  // the names, and stays the same for a preset and its program.
  std::string source = is_cpu(plan.arch) ? print_source(plan) : "";
  name_kernels(plan, schedule.workload());
  if (!is_cpu(plan.arch)) source = print_source(plan);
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
