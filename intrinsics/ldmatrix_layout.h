// What ldmatrix and stmatrix share. They move a tile as squares of 8 lines of 16 bytes, and each
// square is one 32-bit word of every lane's fragment.
#pragma once

#include <string_view>

#include "ir/intrinsic.h"

namespace tilewright {

inline constexpr int64_t kLineBytes = 16;

/// Whether a square's lines are the tile's columns, rather than its rows.
bool has_transposed_lines(const kir::TileLayout& layout);

/// Throws ScheduleError, naming the intrinsic, unless the tile lies in lines that it can move.
void check_lines(const IntrinsicName& name, const TilePlacement& placement);

/// The line whose address the running lane gives: lane `8 s + l` has line `l` of square `s`.
kir::Address line_address(const kir::MemoryTile& tile, const Fragment& fragment);

}  // namespace tilewright
