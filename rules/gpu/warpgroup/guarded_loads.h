#pragma once

#include "ir/program.h"

namespace tilewright::warpgroup {

/// Whether a guard may keep the block from the load, which `reindex` then cannot copy.
inline bool is_ever_guarded(const Block& block, const Access& load) {
  bool is_guarded = !block.guard.empty();
  for_each_load(block.value, [&](const Access& other, const Guard& guard) {
    is_guarded = is_guarded || (other == load && !guard.empty());
  });
  return is_guarded;
}

}  // namespace tilewright::warpgroup
