#pragma once

#include <functional>

#include "ir/program.h"

namespace tilewright {

/// Visits the lookups of a block's value, of its target and of its guard.
inline void for_each_lookup(const Block& block, const std::function<void(const Lookup&)>& visit) {
  for_each_lookup(block.value, visit);
  for (const Index& index : block.target.indices) for_each_lookup(index, visit);
  for (const Index& condition : block.guard.conditions()) for_each_lookup(condition, visit);
}

}  // namespace tilewright
