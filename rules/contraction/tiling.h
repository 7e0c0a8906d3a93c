// A way to tile a sum of products. All that match a block compete, as branches of one decision.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"
#include "tilewright/extension.h"
#include "tilewright/schedule.h"

namespace tilewright {

struct Tiling {
  /// The word of `--intrinsics` that allows it.
  std::string family;
  /// Its branch of the decision "group". Tilings that can match one block have different names.
  std::string name;
  /// Why it cannot take an unscheduled sum of products; nothing if it can.
  std::function<std::optional<std::string>(const Program& program, const Block& block)> why_not;
  /// Throws ScheduleError if its decisions lead nowhere.
  Rule apply;
};

/// Gives a sum of products to one of the `tilings` that match it. Any other block is left alone.
Rule tile_products(std::vector<Tiling> tilings);

/// A line `name: reason` for each name among `tilings` under which none matches the block.
/// Empty unless the block is a sum of products.
std::vector<std::string> why_not_tiled(const Program& program, const Block& block,
                                       const std::vector<Tiling>& tilings);

}  // namespace tilewright
