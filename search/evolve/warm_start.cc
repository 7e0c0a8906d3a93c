#include "search/evolve/warm_start.h"

#include <algorithm>
#include <cmath>

#include "search/evolve/population.h"
#include "search/records/queries.h"

namespace tilewright {
namespace {

/// Each costs a millisecond before the search starts.
constexpr size_t kLatestSubjectsRead = 48;
constexpr size_t kMostWarmStarts = 6;
/// What the analytical model puts so far behind the best warm start won for a workload that is
/// unlike this one.
constexpr double kUnlikelyWarmStart = 1.3;

}  // namespace

std::vector<Decisions> warm_starts_from_other_workloads(const DesignSpace& space,
                                                        const Store& store) {
  const Subject own = subject_of(space);
  std::vector<Subject> others = store.subjects();
  std::erase_if(others, [&](const Subject& other) {
    return other.card != own.card ||
           (other.canonical == own.canonical && other.architecture == own.architecture);
  });

  Rejections unused;
  Population population(space, unused);
  std::vector<const Individual*> individuals;
  for (const Subject& other :
       std::span(others).last(std::min(others.size(), kLatestSubjectsRead))) {
    for (const Winner& winner : store.winners(other)) {
      const Individual* individual = population.visit(decisions_of(winner.trial));
      if (individual != nullptr && population.take(*individual)) individuals.push_back(individual);
    }
  }
  const auto analytical = [](const Individual* individual) {
    return individual->features.log_microseconds;
  };
  std::ranges::stable_sort(individuals, {}, analytical);

  std::vector<Decisions> warm_starts;
  for (const Individual* individual : individuals) {
    const bool is_likely =
        analytical(individual) - analytical(individuals.front()) < std::log(kUnlikelyWarmStart);
    if (is_likely && warm_starts.size() < kMostWarmStarts)
      warm_starts.push_back(individual->decisions);
  }
  return warm_starts;
}

}  // namespace tilewright
