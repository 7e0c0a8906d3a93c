#include "search/api/verdicts.h"

#include <cmath>

#include "search/api/load.h"
#include "search/records/queries.h"

namespace tilewright {
namespace {

Subject server_of(const Workload& workload, const Target& target, const Store& store) {
  return subject_of(tuned_cover(space_without_rules(workload, target), store).value_or(workload),
                    target);
}

}  // namespace

std::optional<Verdict> standing_verdict(const Workload& workload, const Target& target,
                                        const std::string& rival, const Store& store) {
  std::optional<Verdict> verdict = store.verdict(subject_of(workload, target), rival);
  if (verdict && verdict->stamps != store.serving_stamps(server_of(workload, target, store)))
    return std::nullopt;
  return verdict;
}

void store_verdict(const Workload& workload, const Target& target, const std::string& rival,
                   Verdict verdict, Store& store) {
  for (const double time : {verdict.ours.value_or(0), verdict.theirs.value_or(0)}) {
    if (!std::isfinite(time) || time < 0) fail<InputError>("{} us is not a time", time);
  }
  const Subject server = server_of(workload, target, store);
  verdict.stamps = store.serving_stamps(server);
  store.set_verdict(subject_of(workload, target), rival, verdict, server);
}

}  // namespace tilewright
