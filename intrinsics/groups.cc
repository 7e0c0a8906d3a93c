#include "intrinsics/groups.h"

#include "intrinsics/intrinsics.h"

namespace tilewright {

std::vector<IntrinsicGroup> intrinsic_groups(const Target& target) {
  std::vector<IntrinsicGroup> groups = wgmma_groups();
  std::erase_if(groups, [&](const IntrinsicGroup& group) {
    return !find_intrinsic(group.compute(group.widths.back()))->runs_on(target);
  });
  return groups;
}

}  // namespace tilewright
