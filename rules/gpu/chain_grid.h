// What the GPU's tilings of a chain (rules/contraction/chain.h) share: the chains that they take,
// and how they spread one over the grid.
#pragma once

#include <functional>

#include "rules/contraction/chain_steps.h"

namespace tilewright {

/// Why the block heads no chain for a tiling whose tiles have up to `widest` columns, and whose
/// instruction takes two factors of a type that it `multiplies`; nothing if it does.
std::optional<std::string> why_not_chained(const Program& program, const Block& head,
                                           int64_t widest,
                                           const std::function<bool(DType)>& multiplies);

/// Where `row_tiles` leave much of the `room` for CTAs idle, decides whether to cut the column into
/// parts of whole tiles, and schedules the kernel that combines them. Returns a part's length.
int64_t offer_split_columns(ChainForm& form, int64_t tile_width, int64_t row_tiles, int64_t room);

/// If the trimmed loop `columns` has a length that follows `rows`, decides whether to pair those.
bool choose_paired_tiles(Schedule& schedule, LoopRef rows, LoopRef columns);

}  // namespace tilewright
