#include "search/hints.h"

#include <algorithm>
#include <cmath>

#include "search/population.h"
#include "search/stored.h"

namespace tilewright {
namespace {

/// Each costs a millisecond before the search starts.
constexpr size_t kLatestSubjectsRead = 48;
constexpr size_t kMostHints = 6;
/// What the physics puts so far behind the best hint won for a workload that is unlike this one.
constexpr double kUnlikelyHint = 1.3;

}  // namespace

std::vector<Decisions> hints_from_other_workloads(const DesignSpace& space, const Store& store) {
  const Subject own = subject_of(space);
  std::vector<Subject> others = store.subjects();
  std::erase_if(others, [&](const Subject& other) {
    return other.card != own.card ||
           (other.canonical == own.canonical && other.architecture == own.architecture);
  });

  Rejections unused;
  Population population(space, unused);
  std::vector<const Member*> members;
  for (const Subject& other :
       std::span(others).last(std::min(others.size(), kLatestSubjectsRead))) {
    for (const Winner& winner : store.winners(other)) {
      const Member* member = population.visit(decisions_of(winner.trial));
      if (member != nullptr && population.take(*member)) members.push_back(member);
    }
  }
  const auto physics = [](const Member* member) { return member->traits.log_microseconds; };
  std::ranges::stable_sort(members, {}, physics);

  std::vector<Decisions> hints;
  for (const Member* member : members) {
    const bool is_likely = physics(member) - physics(members.front()) < std::log(kUnlikelyHint);
    if (is_likely && hints.size() < kMostHints) hints.push_back(member->decisions);
  }
  return hints;
}

}  // namespace tilewright
