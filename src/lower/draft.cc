#include "lower/draft.h"

#include <algorithm>

namespace tilewright::lowering {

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
