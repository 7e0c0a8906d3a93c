#include "search/measure/computations.h"

#include "analysis/in_place.h"
#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "lower/lower.h"
#include "operators/operator.h"
#include "rules/rules.h"
#include "schedule/state.h"
#include "search/check/inputs.h"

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

  Patterns timing_case(std::span<const int64_t> /*sizes*/) const override {
    Patterns patterns;
    for (const BufferId input : program().with_role(BufferRole::kInput)) {
      patterns.push_back(timing_pattern(program().buffer(input).type, patterns.size()));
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

}  // namespace tilewright
