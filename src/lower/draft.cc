#include "lower/draft.h"

#include <algorithm>

namespace tilewright::lowering {

Guard among_first(const Index& place, int64_t count) {
  if (count % kWarpThreads == 0) {
    return Guard().require_less(place / kWarpThreads, count / kWarpThreads);
  }
  if (count > kWarpThreads) return Guard().require_less(place, count);
  // The warp is tested apart from the lane. Given one test of both, ptxas takes the branch to
  // diverge in every warp, and serialises the asynchronous MMAs around it.
  return Guard().require_less(place / kWarpThreads, 1).require_less(place % kWarpThreads, count);
}

const Allocation* Draft::allocation(BufferId id) const {
  const auto found = std::ranges::find(resources.allocations, id, &Allocation::buffer);
  return found == resources.allocations.end() ? nullptr : &*found;
}

bool Draft::is_in_ring(BufferId id) const {
  const Allocation* found = allocation(id);
  return found != nullptr && found->ring != nullptr;
}

void Draft::place_shared(const kir::Memory& memory) {
  kernel.shared.push_back({memory, kernel.shared_bytes});
  kernel.shared_bytes += memory->elements * byte_size(memory->type);
}

}  // namespace tilewright::lowering
