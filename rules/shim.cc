#include "rules/contraction_map.h"
#include "rules/rule_list.h"
#include "rules/tiling.h"

namespace tilewright {

Rule tensor_core_tiling(std::vector<IntrinsicGroup> groups) {
  return tile_products(groups.empty() ? std::vector<Tiling>{} : tilings_for(*architecture("sm_90")));
}

std::optional<std::string> why_not_tiled(const Block& block, const IntrinsicGroup& group) {
  return why_no_contraction(block, group.a, group.b);
}

}  // namespace tilewright
