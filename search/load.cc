#include "search/load.h"

#include <utility>

#include "search/stored.h"
#include "search/unmeasured.h"

namespace tilewright {

Loaded load_best(const DesignSpace& space, const Store& store) {
  std::vector<Winner> records =
      store.winners_on_other_cards(subject_of(space.workload, space.target));
  if (auto own = best_record(space, store)) records.insert(records.begin(), std::move(*own));

  for (const Winner& record : records) {
    if (!is_allowed(space, record.trial.intrinsics)) continue;
    std::optional<Candidate> candidate = try_rebuild(space, record.trial);
    if (!candidate) continue;
    const std::string& card = record.subject.card;
    return {std::move(*candidate), card == space.target.card ? Origin::kTuned : Origin::kOtherCard,
            card};
  }
  return {default_candidate(space), Origin::kDefault};
}

}  // namespace tilewright
