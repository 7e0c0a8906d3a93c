// The tile scheduler: the size of the grid, and which tiles each CTA takes. A distributed loop
// makes the kernel persistent, so that its workers (CTAs or clusters) take the tiles round-robin.
#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

/// The iterations of the loops that are distributed, or bound to the grid.
kir::Expr tile_count(Context& context);
kir::Expr cta_count(Context& context);

/// Defines the index of each loop that is bound to the cluster or the grid.
kir::Body place_in_grid(Context& context);

/// Runs `body` for each iteration of the distributed loops that this CTA has a part in.
kir::Stmt for_each_scheduled_tile(Context& context, kir::Body body);

}  // namespace tilewright::lowering
