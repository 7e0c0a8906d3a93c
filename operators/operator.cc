#include "operators/operator.h"

#include <algorithm>

#include "frontend/workload.h"
#include "schedule/state.h"
#include "support/text.h"

namespace tilewright {
namespace {

using operators::Design;
using operators::Question;

std::string first_offered(const Question& question) {
  if (question.offered.empty()) refuse("no choice of {} fits", question.name);
  return question.offered.front();
}

}  // namespace

void Operator::decide(Schedule& schedule) const {
  Design design(program(), state_of(schedule).target, [&](const Question& question) {
    return question.offered[schedule.sample_branch(question.name, question.offered)];
  });
  write(design);
}

Design Operator::replayed(const Schedule& schedule, std::span<const int64_t> sizes) const {
  const auto recall = [taken = decisions_of(state_of(schedule).trace)](const Question& question) {
    const auto found = std::ranges::find(taken, question.name, &Decision::name);
    if (found == taken.end()) return first_offered(question);
    if (std::ranges::count(question.legal, found->choice) == 0) {
      refuse("{}={} does not apply; here it takes {}", question.name, found->choice,
             join(question.legal, ", "));
    }
    return found->choice;
  };
  Design design(program(), state_of(schedule).target, recall, sizes);
  write(design);
  return design;
}

Estimate Operator::estimate(const Schedule& schedule, std::span<const int64_t> sizes) const {
  return {replayed(schedule, sizes).seconds()};
}

kir::Plan Operator::lower(const Schedule& schedule) const { return replayed(schedule, {}).plan(); }

kir::Plan Operator::reference(const Target& target) const {
  Design design(program(), target, first_offered);
  write_reference(design);
  return design.plan();
}

std::shared_ptr<const Operator> operator_of(const Workload& workload) {
  if (impl_of(workload).scatter) return make_scatter(workload);
  if (impl_of(workload).argwhere) return make_argwhere(workload);
  return nullptr;
}

}  // namespace tilewright
